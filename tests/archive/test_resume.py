"""Resuming `infer` from its JSON Lines output."""

import json
import shutil
from functools import partial

import numpy as np
import pytest

from tvdeploy.archive import infer
from tvdeploy.runtime import TvdeployError


@pytest.fixture
def model(get_model):
    return get_model("localization")


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "out.jsonl"


@pytest.fixture
def feature_directory(model, tmp_path):
    return shutil.copytree(model.features, tmp_path / "features")


@pytest.fixture
def run_infer(model, feature_directory, output_path, run_cli):
    flags = ["--model", model.directory, "--output", output_path]
    return partial(run_cli, "infer", feature_directory, *flags)


@pytest.fixture
def expected_lines(run_infer, output_path):
    """The output of an uninterrupted run on the 22 valid files."""
    run_infer()
    lines = output_path.read_text().splitlines()
    output_path.unlink()
    return lines


def test_infer_continues_after_invalid_file(
    run_infer, feature_directory, output_path, expected_lines
):
    (feature_directory / "video03.npy").write_bytes(b"invalid")
    stderr = run_infer(status=2).err
    assert "video03.npy" in stderr
    assert "1 of 22 files failed" in stderr
    assert output_path.read_text().splitlines() == expected_lines[:3] + expected_lines[4:]


def test_infer_reprocesses_failed_file_and_truncated_line(
    model, run_infer, feature_directory, output_path, expected_lines
):
    (feature_directory / "video03.npy").write_bytes(b"invalid")
    run_infer(status=2)
    output_path.write_bytes(output_path.read_bytes()[:-40])
    shutil.copy2(model.features / "video03.npy", feature_directory)
    assert "20 of 22 files are already" in run_infer().err
    assert sorted(output_path.read_text().splitlines()) == expected_lines


def test_infer_reprocesses_modified_file(run_infer, feature_directory, output_path):
    run_infer()
    shutil.copy(feature_directory / "video01.npy", feature_directory / "video00.npy")
    assert "21 of 22 files are already" in run_infer().err
    records = [json.loads(line) for line in sorted(output_path.read_text().splitlines())]
    assert len(records) == 22
    assert records[0]["segments"] == records[1]["segments"]


def test_infer_reprocesses_when_row_seconds_changes(model, output_path, tmp_path):
    video_name, row_seconds_path = model.input_path.stem, tmp_path / "row_seconds.json"
    options = {"model": model.directory, "output": output_path, "row_seconds": row_seconds_path}
    end_times = []
    for row_seconds in (0.5, 0.504):
        row_seconds_path.write_text(json.dumps({video_name: row_seconds}))
        end_times.append(infer(model.input_path, **options).results[video_name][0].end)
    assert end_times[1] == pytest.approx(1.008 * end_times[0], abs=0.01)


def test_infer_rejects_stored_video_name_from_another_directory(model, output_path, tmp_path):
    infer(model.input_path, model=model.directory, output=output_path)
    expected = output_path.read_text()
    other_path = tmp_path / model.input_path.name
    np.save(other_path, np.load(model.input_path)[:100])
    with pytest.raises(TvdeployError, match="from another directory"):
        infer(other_path, model=model.directory, output=output_path)
    assert output_path.read_text() == expected


def test_infer_rejects_output_of_other_options(model, output_path):
    infer(model.input_path, model=model.directory, output=output_path)
    expected = output_path.read_text()
    with pytest.raises(TvdeployError, match="cannot resume"):
        infer(model.input_path, model=model.directory, output=output_path, top=1)
    assert output_path.read_text() == expected


@pytest.mark.parametrize("content", ["my notes", '{"video": "mine"}\n'])
def test_infer_rejects_output_with_unrelated_content(model, output_path, content):
    output_path.write_text(content)
    with pytest.raises(TvdeployError, match="cannot resume"):
        infer(model.input_path, model=model.directory, output=output_path)
    assert output_path.read_text() == content
