"""Feature files: memory mapping, invalid files, size limits and joined modalities."""

import io
import resource
import zipfile

import numpy as np
import pytest

from tests.support import run_cli_process
from tvdeploy.runtime import TvdeployError
from tvdeploy.runtime.feature_files import open_feature_file, open_feature_files
from tvdeploy.runtime.features import read_rows


@pytest.mark.parametrize("order", "CF")
def test_mapped_file_equals_saved_array(tmp_path, order):
    rows = np.random.default_rng(0).random((3000, 100), np.float32).copy(order)
    np.save(tmp_path / "a.npy", rows)
    np.testing.assert_array_equal(open_feature_file(tmp_path / "a.npy"), rows)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("partial.npy", "truncated"),
        ("text.npy", "not a valid"),
        ("two.npz", "rgb"),
        ("missing.npy", "no such"),
    ],
)
def test_open_feature_file_names_invalid_file(tmp_path, name, message):
    np.save(tmp_path / "valid.npy", np.ones((50, 8)))
    (tmp_path / "partial.npy").write_bytes((tmp_path / "valid.npy").read_bytes()[:-9])
    (tmp_path / "text.npy").write_text("1,2,3")
    np.savez(tmp_path / "two.npz", rgb=np.ones((2, 2)), flow=np.ones((2, 2)))
    with pytest.raises(TvdeployError, match=f"{name}.*{message}"):
        open_feature_file(tmp_path / name)


def create_npy_header(shape):
    buffer = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, fields)
    return buffer.getvalue()


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))


def test_infer_rejects_oversized_features_within_memory_limit(get_model, tmp_path):
    header = create_npy_header((2**33, 32))
    (tmp_path / "terabyte.npy").write_bytes(header)
    with zipfile.ZipFile(tmp_path / "packed.npz", "w") as archive:
        archive.writestr("a.npy", header)
    np.save(tmp_path / "wide.npy", np.ones((1, 70_000), np.float16))
    directory = get_model("localization").directory
    process = run_cli_process("infer", tmp_path, "--model", directory, preexec_fn=limit_memory)
    assert process.returncode == 2
    assert process.stderr.count("is truncated") == 2
    assert process.stderr.count("the limit of") == 1


def test_eval_rejects_oversized_label_file_within_memory_limit(tmp_path):
    path = tmp_path / "large.csv"
    with path.open("wb") as file:
        file.truncate(300 << 20)
    process = run_cli_process(
        "eval", "--truth", path, "--predictions", "x", preexec_fn=limit_memory
    )
    assert process.returncode == 2
    assert "the limit of" in process.stderr


def write_modalities(directory, *row_counts):
    paths = [directory / f"{row_count}.npy" for row_count in row_counts]
    for path, row_count in zip(paths, row_counts, strict=True):
        np.save(path, np.full((row_count, 2), row_count))
    return paths


def test_open_feature_files_joins_modalities_along_width(tmp_path):
    features = open_feature_files(write_modalities(tmp_path, 10, 9))
    assert read_rows(features, 0, 99).tolist() == [[10, 10, 9, 9]] * 9


def test_open_feature_files_rejects_different_row_counts(tmp_path):
    with pytest.raises(TvdeployError, match="same rows"):
        open_feature_files(write_modalities(tmp_path, 10, 5))
