"""The whole frame reaches the backbone, and still frames are the only ones that are skipped."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.video.synthetic_videos import RATE, write_video
from tvdeploy.evaluation import evaluate
from tvdeploy.export import export
from tvdeploy.runtime import load
from tvdeploy.runtime.video.config import WholeFrame
from tvdeploy.runtime.video.preprocessing import read_input_images
from tvdeploy.training import train

DEFAULT_PREPROCESSING = WholeFrame(image_size=112, size_multiple=14)
# Each edge's outer 12%, as the slices of a 100 x 100 frame.
EDGES = {
    "left": ((35, 65), (0, 12)),
    "right": ((35, 65), (88, 100)),
    "top": ((0, 12), (35, 65)),
    "bottom": ((88, 100), (35, 65)),
}
COLORS = dict(
    zip(EDGES, [(230, 50, 40), (40, 200, 80), (50, 80, 240), (240, 220, 40)], strict=True)
)


def write_edge_videos(directory, sizes, rng):
    """Write a video per size in which a patch appears at each edge, and return label rows."""
    directory.mkdir()
    rows = ["video,start,end,label"]
    for index, (width, height) in enumerate(sizes):
        frames = np.full((28 * RATE, height, width, 3), 70, np.uint8)
        for slot, edge in enumerate(rng.permutation(list(EDGES))):
            start = 7 * slot + int(rng.integers(1, 4))
            (top, bottom), (left, right) = np.multiply(EDGES[edge], [[height], [width]]) // 100
            frames[start * RATE : (start + 3) * RATE, top:bottom, left:right] = COLORS[edge]
            rows.append(f"{index},{start},{start + 3},{edge}")
        write_video(directory / f"{index}.mp4", frames)
    directory.with_suffix(".csv").write_text("\n".join(rows))


@pytest.mark.parametrize(
    "backbone", [None, pytest.param("facebook/dinov2-small", marks=pytest.mark.slow)]
)
def test_model_finds_actions_at_each_edge_of_landscape_and_portrait(
    tiny_backbone, tmp_path, monkeypatch, backbone
):
    monkeypatch.chdir(tmp_path)
    rng, sizes = np.random.default_rng(0), [(160, 90), (90, 160)]
    write_edge_videos(Path("train"), sizes * 2, rng)
    write_edge_videos(Path("test"), sizes, rng)
    train("train", "train.csv", backbone=backbone or tiny_backbone, epochs=8)
    export()
    scores = evaluate("test.csv", features="test").per_class
    assert {label: row["mAP@0.7"] for label, row in scores.items()} == dict.fromkeys(EDGES, 100)


def test_model_stores_roi(tiny_backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_edge_videos(Path("train"), [(160, 90)], np.random.default_rng(0))
    train("train", "train.csv", backbone=tiny_backbone, roi="0,0,0.5,1", image_size=48, epochs=1)
    export()
    features = load().extractor.extract_features(Path("train/0.mp4"), 0.5)
    np.testing.assert_allclose(features, np.load("train-features/0.npy"), atol=1e-5)
    assert load().extractor.backbone.preprocessing.roi == (0, 0, 0.5, 1)


@given(st.floats(1, 8000), st.floats(1, 8000))
def test_input_size_keeps_aspect_ratio_and_token_budget(width, height):
    input_width, input_height = DEFAULT_PREPROCESSING.compute_input_size(width, height)
    assert input_width % 14 == input_height % 14 == 0
    assert input_width * input_height / 14**2 == pytest.approx(64, rel=0.16)
    assert input_width / input_height == pytest.approx(np.clip(width / height, 1 / 4, 4), rel=0.15)


def list_row_counts(path):
    return [image.row_count for image in read_input_images(path, 1 / RATE, DEFAULT_PREPROCESSING)]


def test_still_footage_with_sensor_noise_is_embedded_once(tmp_path):
    frames = np.random.default_rng(0).normal(100, 4, (8, 360, 640, 1)).astype(np.uint8)
    assert list_row_counts(write_video(tmp_path / "a.mp4", frames.repeat(3, axis=3))) == [8]


@pytest.mark.parametrize(("height", "object_size", "contrast"), [(360, 4, 80), (1080, 12, 60)])
def test_small_moving_object_is_never_skipped(tmp_path, height, object_size, contrast):
    rng = np.random.default_rng(0)
    frames = np.full((12, height, height * 16 // 9, 3), 100, np.uint8)
    for frame in frames:
        top, left = (rng.integers(length - object_size) for length in frame.shape[:2])
        frame[top : top + object_size, left : left + object_size] += contrast
    assert list_row_counts(write_video(tmp_path / "a.mp4", frames)) == [1] * 12


def test_small_object_on_textured_background_is_never_skipped(tmp_path):
    rng = np.random.default_rng(0)
    texture = rng.integers(40, 160, (45, 80, 3), dtype=np.uint8).repeat(8, axis=0).repeat(8, axis=1)
    frames = np.stack([texture] * 30)
    for index, frame in enumerate(frames):
        frame[101:107, 20 + 9 * index : 26 + 9 * index] = 255
    assert list_row_counts(write_video(tmp_path / "a.mp4", frames)) == [1] * 30


def test_subpixel_camera_shake_counts_as_still(tmp_path):
    frames = np.full((6, 1080, 1920, 3), 30, np.uint8)
    for index, frame in enumerate(frames):
        frame[:, 700 + 2 * (index % 2) :] = 220
    assert list_row_counts(write_video(tmp_path / "a.mp4", frames)) == [6]


def test_slow_change_accumulates_until_frame_is_embedded(tmp_path):
    frames = (np.full((36, 64, 3), 50 + 2 * index, np.uint8) for index in range(40))
    assert max(list_row_counts(write_video(tmp_path / "a.mp4", frames))) <= 8
