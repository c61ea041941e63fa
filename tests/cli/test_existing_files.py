"""Commands replace only their own outputs, and never use one video's features for another."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import CLI_COMMAND


@pytest.fixture
def run_infer(get_model, run_cli):
    model = get_model("localization")
    return lambda *flags, **options: run_cli(
        "infer", model.input_path, "--model", model.directory, *flags, **options
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("truth.json", '{"database": {}}'),
        ("tvdeploy.toml", "threads = 1"),
        ("labels.csv", "video,start,end,label\n"),
        ("captions.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nhello\n"),
    ],
)
def test_output_does_not_replace_other_file(run_infer, name, text):
    Path(name).write_text(text)
    assert "not an output of tvdeploy" in run_infer("--output", name, status=2).err
    assert Path(name).read_text() == text


@pytest.mark.parametrize(
    "name", ["a.json", "a.csv", "a.txt", "a.vtt", "a.png", "a.pdf", "a.jpg", "a.svg", "a.html"]
)
def test_output_replaces_earlier_output(run_infer, name):
    flag = "--report" if name == "a.html" else "--plot" if name[-1] in "gf" else "--output"
    run_infer(flag, name)
    earlier = Path(name).read_bytes()
    run_infer(flag, name, "--top", 1)
    assert Path(name).read_bytes() != earlier


@pytest.mark.parametrize("name", ["scores.txt", "scores.json"])
def test_eval_of_csv_predictions_equals_eval_of_model(get_model, run_cli, name):
    model = get_model("localization")
    paths = [
        model.features / f"{key}.npy" for key in json.loads(model.truth.read_text())["database"]
    ]
    run_cli("infer", *paths, "--model", model.directory, "--output", "p.csv")
    flags = "eval", "--truth", model.truth, "--model", model.directory
    run_cli(*flags, "--predictions", "p.csv", "--output", name)
    run_cli(*flags, "--predictions", "p.csv", "--output", name)
    actual, expected = (
        json.loads(run_cli(*flags, *source, "--format=json").out)["metrics"]
        for source in (("--predictions", "p.csv"), ("--features", model.features))
    )
    assert actual == pytest.approx(expected)


def test_json_has_keys_of_activitynet_evaluator(run_infer):
    assert json.loads(run_infer("--format=json").out).keys() == {
        "version",
        "results",
        "external_data",
    }


def test_stdout_is_utf8_in_any_locale(tmp_path):
    (tmp_path / "a.csv").write_text("a,1,café", encoding="utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    output = subprocess.check_output([*CLI_COMMAND, "labels", tmp_path / "a.csv"], env=environment)
    assert "café".encode() in output


@pytest.fixture
def two_days(shared_video_model, run_cli):
    """Two different videos with one name and one modification time, and a feature directory."""
    data_directory = shared_video_model.data_directory
    for day in (1, 2):
        Path(f"all/day{day}").mkdir(parents=True)
        os.utime(
            shutil.copy(data_directory / f"videos/take{day}.mp4", f"all/day{day}/C0001.mp4"),
            (1e9, 1e9),
        )
    shutil.copytree(data_directory / "videos-features", "f", ignore=shutil.ignore_patterns("*.npy"))


def test_features_rejects_second_video_of_same_name(two_days, run_cli):
    run_cli("features", "all/day1", "--output", "f")
    expected = Path("f/C0001.npy").read_bytes()
    assert "has the features of" in run_cli("features", "all/day2", "--output", "f", status=2).err
    assert Path("f/C0001.npy").read_bytes() == expected


def test_subdirectories_are_named_by_relative_path(two_days, shared_video_model, run_cli):
    run_cli("features", "all", "--output", "f")
    output = run_cli("infer", "f", "--model", shared_video_model.directory, "--format=json").out
    results = json.loads(output)["results"]
    assert list(results) == ["day1/C0001", "day2/C0001"]
    assert results["day1/C0001"] != results["day2/C0001"]


def test_replaced_video_is_not_scored_until_extracted_again(two_days, shared_video_model, run_cli):
    run_cli("features", "all/day1", "--output", "f")
    stale = Path("f/C0001.npy").read_bytes()
    shutil.copy2("all/day2/C0001.mp4", "all/day1")
    Path("truth.csv").write_text("C0001,2,4,left")
    flags = (
        "eval",
        "--features",
        "f",
        "--truth",
        "truth.csv",
        "--model",
        shared_video_model.directory,
    )
    assert "has changed since" in run_cli(*flags, status=2).err
    run_cli("features", "all/day1", "--output", "f")
    run_cli(*flags)
    assert Path("f/C0001.npy").read_bytes() != stale
