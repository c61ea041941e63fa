"""The commands of docs/tutorial.md, from synthetic videos to predictions and a plot."""

import contextlib
import json
import re
import shlex
import shutil
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image

from tests.support import PROJECT_ROOT, assert_segments_close, run_cli_without_modules, start_server
from tests.video.synthetic_videos import write_shapes_video, write_tiny_backbone
from tvdeploy.cli.main import run_command
from tvdeploy.evaluation.plot import AXIS_LEFT, AXIS_RIGHT
from tvdeploy.runtime import load

SENTENCES = {"grow": "she opens the door", "left": "he pours tea", "right": "the cat sleeps"}
LEGEND_HEIGHT_PIXELS = 45
BAR_EDGE_PIXELS = 2  # Bars have a white, antialiased outline.


def run_tutorial_commands(part_index):
    """Run the commands before the section on grounding (0), or those in it (1)."""
    tutorial = (PROJECT_ROOT / "docs/tutorial.md").read_text().split("## Find a sentence")
    commands = re.findall(r"^tvdeploy (.*)", tutorial[part_index], re.MULTILINE)
    assert len(commands) >= 3
    for command in commands:
        if command.startswith("annotate"):
            with start_server(*shlex.split(command)) as (_, url):
                assert httpx.get(f"{url}/api/project", trust_env=False).json()["labels"]
        else:
            assert run_command(shlex.split(command)) == 0, command


def run_tutorial(config):
    """Run the tutorial in the working directory, and return the actions in clip.mp4."""
    rng = np.random.default_rng(0)
    Path("videos").mkdir()
    tables = {name: ["Video;Time;Label"] for name in ("clicks.csv", "held-out.csv")}
    sentences = ["Video,Start,End,Sentence"]
    for index in range(12):
        lines = tables["held-out.csv" if index > 9 else "clicks.csv"]
        for start, end, label in write_shapes_video(Path(f"videos/take{index}.mp4"), rng):
            click_time = f"{rng.uniform(start + 0.3, end - 0.3):.2f}".replace(".", ",")
            lines.append(f"take{index}.mp4;{click_time};{label}")
            sentences.append(f"take{index}.mp4,{start},{end},{SENTENCES[label]}")
    Path("sentences.csv").write_text("\n".join(sentences))
    for name, lines in tables.items():
        Path(name).write_text("\r\n".join(lines), encoding="utf-8-sig")
    actions = write_shapes_video(Path("clip.mp4"), rng)
    Path("tvdeploy.toml").write_text(config)
    run_tutorial_commands(0)
    return actions


def assert_actions_located_without_training_libraries(expected):
    module_names = ["torch", "onnx", "scipy", "transformers"]
    process = run_cli_without_modules(module_names, "infer", "clip.mp4", "--format", "json")
    assert process.returncode == 0, process.stderr
    segments = json.loads(process.stdout)["results"]["clip"]
    actual = sorted((*item["segment"], item["label"]) for item in segments if item["score"] > 0.3)
    assert [label for *_, label in actual] == [label for *_, label in expected]
    np.testing.assert_allclose(
        [action[:2] for action in actual], [action[:2] for action in expected], atol=0.75
    )


def read_prediction_masks(image_path):
    """Return, for each track from the top, which pixel columns contain a prediction bar."""
    with Image.open(image_path) as image:
        pixels = np.asarray(image.convert("RGB"), int)[LEGEND_HEIGHT_PIXELS:]
    is_blue = pixels[..., 2] - pixels[..., 0] > 15
    row_ranges = np.flatnonzero(np.diff(is_blue.any(axis=1), prepend=False, append=False))
    return [is_blue[(top + bottom) // 2] for top, bottom in row_ranges.reshape(-1, 2)]


@pytest.fixture(scope="module")
def tutorial_run(tiny_backbone, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tutorial")
    with contextlib.chdir(directory):
        return directory, run_tutorial(f'backbone = "{tiny_backbone}"\nepochs = 20')


@pytest.fixture
def tutorial_directory(tutorial_run):
    return tutorial_run[0]


def test_tutorial_locates_actions(tutorial_run, monkeypatch):
    directory, actions = tutorial_run
    monkeypatch.chdir(directory)
    assert_actions_located_without_training_libraries(actions)


def test_tutorial_finds_each_occurrence_of_sentence(tutorial_run, monkeypatch):
    directory, actions = tutorial_run
    monkeypatch.chdir(directory)
    with Path("tvdeploy.toml").open("a") as file:
        file.write('\n[train]\nepochs = 6\nset.word_vectors = "random"')
    run_tutorial_commands(1)
    moments = json.loads(Path("moments.json").read_text())["results"]["clip"]
    expected = [action[:2] for action in actions if action[2] == "grow"]
    np.testing.assert_allclose(
        sorted(moment["segment"] for moment in moments[:2]), expected, atol=1
    )


@pytest.mark.slow
def test_tutorial_locates_actions_with_default_backbone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_actions_located_without_training_libraries(run_tutorial(config=""))


def test_plot_draws_segments_at_predicted_times(tutorial_directory):
    model, video_path = load(tutorial_directory / "model"), tutorial_directory / "clip.mp4"
    segments = sorted(model.locate(video_path), key=lambda segment: segment.start)
    with model.open_features(video_path, model.row_seconds) as features:
        duration = len(features) * model.row_seconds
    labels = list(dict.fromkeys(segment.label for segment in segments))
    masks = read_prediction_masks(tutorial_directory / "clip.png")
    assert len(masks) == len(labels) == 3
    width = len(masks[0])
    assert width > 1000

    seconds_per_pixel = duration / ((AXIS_RIGHT - AXIS_LEFT) * width)
    times = (np.arange(width) + 0.5 - AXIS_LEFT * width)[:, None] * seconds_per_pixel
    for label, actual in zip(labels, masks, strict=True):
        spans = np.array([(item.start, item.end) for item in segments if item.label == label])
        expected = ((spans[:, 0] <= times) & (times <= spans[:, 1])).any(axis=1)
        is_edge = np.abs(times - spans.ravel()).min(axis=1) <= BAR_EDGE_PIXELS * seconds_per_pixel
        np.testing.assert_array_equal(actual[~is_edge], expected[~is_edge], err_msg=label)


def test_video_and_its_stored_features_yield_same_segments(tutorial_directory):
    model = load(tutorial_directory / "model")
    assert_segments_close(
        model.locate(tutorial_directory / "videos/take0.mp4"),
        model.locate(tutorial_directory / "videos-features/take0.npy"),
    )


@pytest.fixture(scope="module")
def other_backbone_features(tutorial_run, tiny_backbone, tmp_path_factory):
    """Features from a backbone that has the same name as the model's, and other weights."""
    root, (directory, _) = tmp_path_factory.mktemp("other-backbone"), tutorial_run
    backbone = write_tiny_backbone(root / Path(tiny_backbone).name, seed=1)
    argv = ["features", "clip.mp4", "--output", str(root / "features"), "--backbone", str(backbone)]
    with contextlib.chdir(directory):
        assert run_command(argv) == 0
    return root / "features"


def test_infer_rejects_features_of_another_backbone(
    tutorial_directory, other_backbone_features, run_cli
):
    flags = ["--model", tutorial_directory / "model"]
    output = run_cli("infer", other_backbone_features / "clip.npy", *flags, status=2)
    assert "another backbone" in output.err


def test_export_rejects_features_of_another_backbone(
    tutorial_directory, other_backbone_features, run_cli
):
    shutil.copytree(tutorial_directory / "model", "model")
    output = run_cli("export", "--features", other_backbone_features, status=2)
    assert "another backbone" in output.err
