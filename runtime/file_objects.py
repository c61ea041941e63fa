"""Opens the bytes of a video or of an .npy file, from a binary file object."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Array
from .errors import InputError
from .feature_files import MIN_MAPPED_BYTES, open_feature_file, parse_npy

INPUT_NAME = "the input"


def is_file_object(value: Any) -> bool:
    return isinstance(value, bytes | bytearray) or hasattr(value, "read")


@contextmanager
def open_file_object(source: Any) -> Iterator[Array | Path]:
    """Yield the features, or the path of a temporary copy of the video. Errors omit that path."""
    file = source if hasattr(source, "read") else io.BytesIO(source)
    if not isinstance(file.read(0), bytes):
        raise InputError("open the file in binary mode, as in open(path, 'rb')")
    chunks, byte_count = [], 0
    while byte_count < MIN_MAPPED_BYTES and (chunk := file.read(MIN_MAPPED_BYTES)):
        chunks.append(chunk)
        byte_count += len(chunk)
    head = b"".join(chunks)  # A single chunk is not copied.
    if not head:
        raise InputError(f"{INPUT_NAME} is empty")
    is_npy = head.startswith(np.lib.format.MAGIC_PREFIX)
    if is_npy and len(head) < MIN_MAPPED_BYTES:
        yield parse_npy(head, INPUT_NAME)
        return
    with tempfile.NamedTemporaryFile(prefix="tvdeploy-") as copy:
        copy.write(head)
        shutil.copyfileobj(file, copy)
        copy.flush()
        try:
            yield open_feature_file(copy.name) if is_npy else Path(copy.name)
        except InputError as error:
            parts = (
                part.replace(copy.name, INPUT_NAME) if isinstance(part, str) else part
                for part in error.args
            )
            raise InputError(*parts) from None
