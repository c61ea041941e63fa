"""Reads and writes feature files in NumPy's formats, without pickle and in bounded memory."""

import io
import math
import mmap
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from .arrays import Array, FloatArray
from .errors import InputError
from .features import Features, JoinedFeatures, validate_features
from .filesystem import StrPath
from .limits import MAX_UNPACKED_BYTES

MIN_MAPPED_BYTES = 1 << 20  # Reading a smaller file is faster than mapping it.

# Features in these formats are not read. Two of them are pickles, which can run code.
CONVERSION_ADVICE = {
    suffix: f"{suffix} features are not read; save each video's as .npy, as in "
    f"numpy.save(name, {call})"
    for suffixes, call in {
        (".pt", ".pth"): "torch.load(path).numpy()",
        (".h5", ".hdf5"): "h5py.File(path)[key]",
        (".pkl", ".pickle"): "pickle.load(file)",
        (".csv",): "numpy.loadtxt(path, delimiter=',')",
        (".mat",): "scipy.io.loadmat(path)[key]",
    }.items()
    for suffix in suffixes
}


def open_feature_file(path: StrPath) -> Array:
    """Open an .npy file, memory-mapped, or an .npz file with one array.

    Returns:
        Shape (row_count, width).

    Raises:
        InputError: The file is missing, is corrupted, or does not contain features.
    """
    path = Path(path)
    if advice := CONVERSION_ADVICE.get(path.suffix.lower()):
        raise InputError(f"{path}: {advice}")
    with _convert_errors(path), path.open("rb") as file:
        return validate_features(
            _read_npz(file) if path.suffix.lower() == ".npz" else map_npy(file)
        )


def parse_npy(content: bytes, name: str) -> Array:
    """Like `open_feature_file`, for the content of an .npy file. Errors start with `name`."""
    with _convert_errors(name):
        return validate_features(_read_npy(io.BytesIO(content), len(content), use_mmap=False))


@contextmanager
def _convert_errors(name: Path | str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{name}: no such feature file") from None
    except InputError as error:
        raise error.add_context(name) from None
    except Exception as error:  # NumPy, zipfile and zlib have no common exception class.
        raise InputError(
            f"{name}: not a valid NumPy array file ({error}); save it again with numpy.save"
        ) from None


def open_feature_files(paths: Sequence[Path]) -> Features:
    """Open one video's features from a file per modality, joined along the width."""
    modalities = [open_feature_file(path) for path in paths]
    if len(modalities) == 1:
        return modalities[0]
    row_counts = [len(array) for array in modalities]
    if max(row_counts) - min(row_counts) > 1:  # Optical flow commonly has one row fewer.
        sizes = " and ".join(
            f"{path} has {count}" for path, count in zip(paths, row_counts, strict=True)
        )
        raise InputError(f"features to be joined must have the same rows, but {sizes}")
    return JoinedFeatures(modalities)


def write_npy(file: IO[bytes], chunks: Iterable[FloatArray], width: int) -> None:
    """Write float32 chunks of rows as one .npy array, and rewind `file`."""

    def write_header(row_count: int) -> None:
        # NumPy pads the header, so that its length does not depend on the first dimension.
        header = {"descr": "<f4", "fortran_order": False, "shape": (row_count, width)}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header)

    write_header(0)
    write_header(sum(file.write(chunk.astype("<f4").data) for chunk in chunks) // (4 * width))
    file.seek(0)


def map_npy(file: IO[bytes]) -> Array:
    """Return the array in an open .npy file. It remains valid after the file is closed."""
    byte_count = os.fstat(file.fileno()).st_size
    return _read_npy(file, byte_count, use_mmap=byte_count >= MIN_MAPPED_BYTES)


def _read_npz(file: IO[bytes]) -> Array:
    import zipfile

    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if len(members) != 1:
            names = [member.filename.removesuffix(".npy") for member in members[:8]]
            raise InputError(f"contains {len(members)} arrays {names}; keep only the features")
        if members[0].file_size > MAX_UNPACKED_BYTES:
            raise InputError(
                f"unpacks to over {MAX_UNPACKED_BYTES >> 20} MB, the limit for an .npz; "
                "save it as .npy, which is read in chunks"
            )
        with archive.open(members[0]) as member:
            return _read_npy(member, members[0].file_size, use_mmap=False)


def _read_npy(file: IO[bytes], byte_count: int, use_mmap: bool) -> Array:
    """Check the header against `byte_count` before allocating any memory."""
    npy = np.lib.format
    is_version_1 = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    shape, is_fortran_order, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError("contains Python objects, which are never unpickled; save a float array")
    offset, value_count = file.tell(), math.prod(shape)
    if min(shape, default=0) < 0 or value_count * dtype.itemsize > byte_count - offset:
        raise InputError(
            f"is truncated: its header claims shape {shape}, but it has {byte_count} bytes"
        )
    if use_mmap:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        values = np.frombuffer(mapping, dtype, value_count, offset)
    elif isinstance(file, io.BytesIO):
        values = np.frombuffer(file.getvalue(), dtype, value_count, offset)  # Not a copy.
    else:
        values = np.frombuffer(file.read(), dtype, value_count)
    return values.reshape(shape, order="F" if is_fortran_order else "C")
