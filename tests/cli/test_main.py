"""The commands' help, output and error reporting."""

import json
import re
from importlib import metadata

import pytest

from tests.support import run_cli_process
from tvdeploy.runtime import TvdeployError
from tvdeploy.training import train


def test_version_flag_prints_package_version():
    process = run_cli_process("--version")
    assert process.returncode == 0, process.stderr
    assert process.stdout == f"{metadata.version('tvdeploy')}\n"


def test_help_lists_every_command():
    process = run_cli_process("--help")
    assert process.returncode == 0, process.stderr
    names = re.findall(r"^  (\w+)", process.stdout.partition("Commands:")[2], re.MULTILINE)
    assert names == [
        *("demo", "annotate", "features", "labels", "train", "export"),
        *("infer", "watch", "serve", "eval", "bench", "doctor"),
    ]


def test_train_help_lists_hyperparameters(run_cli):
    stdout = run_cli("train", "--help").out
    for setting in ("mask=gate", "heads=16", "word_vectors="):
        assert setting in stdout


def test_error_spells_parameter_as_keyword_in_python_and_flag_in_cli(localization_dataset, run_cli):
    features, labels = localization_dataset / "features", localization_dataset / "segments.json"
    with pytest.raises(TvdeployError, match=r"; row_seconds=0\.5 would fit$") as error_info:
        train(features, labels, row_seconds=0.64)
    argv = ["train", "--features", features, "--labels", labels, "--row-seconds", 0.64]
    expected = str(error_info.value).replace("row_seconds=0.5", "--row-seconds 0.5")
    assert run_cli(*argv, status=2).err.splitlines()[-1] == f"error: {expected}"


def test_error_escapes_control_characters(get_model, run_cli):
    model_directory = get_model("localization").directory
    output = run_cli("infer", "\x1b[2J.npy", "--model", model_directory, status=2)
    assert "\\x1b[2J.npy: no such feature file" in output.err


@pytest.mark.parametrize(
    ("recipe_name", "flags", "message"),
    [
        ("localization", ["--query", "a door"], "takes no query"),
        ("grounding", [], "needs a query"),
        ("grounding", ["--query", ""], "query is empty"),
        ("localization", ["--precision", "int8"], "tvdeploy export --precision int8"),
        ("localization", ["--format", "vtt"], "one video"),
        ("localization", ["--output", "no/such.csv"], "directory that exists"),
        ("localization", ["--model", "nothing"], "no model here"),
    ],
)
def test_infer_reports_usage_error_once_for_many_files(
    get_model, run_cli, recipe_name, flags, message
):
    model = get_model(recipe_name)
    output = run_cli("infer", model.features, "--model", model.directory, *flags, status=2)
    assert output.err.count("error:") == 1
    assert message in output.err
    assert output.out == ""


def test_infer_labels_grounding_results_with_query(get_model, run_cli):
    model = get_model("grounding")
    flags = ["--query", model.queries[0], "--query", model.queries[1], "--top", 1]
    output = run_cli(
        "infer", model.input_path, "--model", model.directory, *flags, "--format", "json"
    )
    segments = json.loads(output.out)["results"][model.input_path.stem]
    assert [segment["label"] for segment in segments] == model.queries


def run_eval(run_cli, model, *flags):
    output = run_cli("eval", "--truth", model.truth, "--format", "json", "--top", 5, *flags)
    return json.loads(output.out)


@pytest.mark.parametrize("file_name", ["out.json", "out.jsonl"])
def test_eval_scores_infer_output_like_model(get_model, run_cli, file_name):
    model = get_model("localization")
    video_names = json.loads(model.truth.read_text())["database"]
    paths = [model.features / f"{name}.npy" for name in video_names]
    assert run_cli("infer", *paths, "--model", model.directory, "--output", file_name).out == ""
    expected = run_eval(run_cli, model, "--features", model.features, "--model", model.directory)
    actual = run_eval(run_cli, model, "--predictions", file_name)
    assert (actual["metrics"], actual["per_class"]) == (expected["metrics"], expected["per_class"])
    for label, totals in expected["totals"].items():  # The file's times are rounded.
        assert actual["totals"][label] == pytest.approx(totals, abs=0.01)


def test_eval_json_lists_thresholds_and_classes(get_model, run_cli):
    model = get_model("localization")
    scores = run_eval(run_cli, model, "--features", model.features, "--model", model.directory)
    assert list(scores["metrics"]) == [*(f"mAP@0.{digit}" for digit in range(1, 8)), "mAP"]
    assert list(scores["per_class"]) == ["close", "open", "pour", "stir"]
