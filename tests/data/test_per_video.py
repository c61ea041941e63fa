"""A model that was trained on two modalities, with `row_seconds` from a JSON file."""

import json

import pytest

from tvdeploy.cli.main import run_command


@pytest.fixture(scope="module")
def row_seconds_path(localization_dataset, tmp_path_factory):
    path = tmp_path_factory.mktemp("per-video") / "row_seconds.json"
    names = [feature_path.stem for feature_path in (localization_dataset / "features").iterdir()]
    path.write_text(json.dumps(dict.fromkeys(names, 0.5)))
    return path


@pytest.fixture(scope="module")
def eval_argv(localization_dataset, row_seconds_path):
    model_flags = ["--model", str(row_seconds_path.parent / "model")]
    feature_flags = ["--features", localization_dataset / "features"] * 2
    argv = ["train", *model_flags, *feature_flags, "--labels", localization_dataset / "clicks.csv"]
    argv += ["--row-seconds", row_seconds_path, "--epochs", 6]
    assert run_command(list(map(str, argv))) == 0
    assert run_command(["export", *model_flags]) == 0
    return ["eval", *model_flags, *feature_flags, "--truth", localization_dataset / "truth.json"]


def test_eval_requires_row_seconds(eval_argv, run_cli):
    assert "pass --row-seconds" in run_cli(*eval_argv, status=2).err


def test_eval_accepts_row_seconds_file(eval_argv, row_seconds_path, run_cli):
    output = run_cli(*eval_argv, "--row-seconds", row_seconds_path, "--format", "json")
    assert json.loads(output.out)["metrics"]["mAP"] > 70
