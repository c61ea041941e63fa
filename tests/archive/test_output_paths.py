import json
import shutil
import stat
from pathlib import Path

import pytest

from tvdeploy.archive import infer
from tvdeploy.runtime import TvdeployError


@pytest.fixture
def model(copy_model):
    return copy_model("localization")


def assert_output_rejected(model, output_path, message):
    expected = output_path.read_bytes()
    with pytest.raises(TvdeployError, match=f"{message}; choose another path"):
        infer(model.input_path, model=model.directory, output=output_path)
    assert output_path.read_bytes() == expected


def test_infer_rejects_input_as_output(model):
    assert_output_rejected(model, model.input_path, "is an input too")


def test_infer_rejects_manifest_as_output(model):
    assert_output_rejected(model, model.directory / "manifest.json", "the model or its labels")


def test_infer_rejects_training_labels_as_output(model):
    assert_output_rejected(model, model.data_directory / "clicks.csv", "the model or its labels")


def test_infer_rejects_feature_file_as_output(model, tmp_path):
    feature_path = Path(shutil.copy(model.input_path, tmp_path / "other.npy"))
    assert_output_rejected(model, feature_path, "named like features or a video")


def test_infer_writes_through_symlink(model, tmp_path):
    target_path, link_path = tmp_path / "target.json", tmp_path / "link.json"
    target_path.touch(0o600)
    link_path.symlink_to(target_path)
    infer(model.input_path, model=model.directory, output=link_path)
    assert link_path.is_symlink()
    assert json.loads(target_path.read_text())["results"]
    assert stat.S_IMODE(target_path.stat().st_mode) == 0o600


def test_infer_preserves_output_file_mode(model, tmp_path):
    output_path = tmp_path / "out.json"
    output_path.touch(0o600)
    infer(model.input_path, model=model.directory, output=output_path)
    assert stat.S_IMODE(output_path.stat().st_mode) == 0o600
