import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import zoom

from tests.support import start_local_cluster
from tests.video.synthetic_videos import RATE, write_video
from tvdeploy.runtime import TvdeployError
from tvdeploy.video import extract_features

PEAK_MEMORY_SCRIPT = """
import pathlib, sys
from tvdeploy.cli.main import run_command
assert run_command(sys.argv[1:]) == 0
print(pathlib.Path("/proc/self/status").read_text())
"""


def create_images(count, height=120, width=200):
    shape = count, height // 8, width // 8, 3
    coarse_images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    return [zoom(image, (8, 8, 1), order=1) for image in coarse_images]


@pytest.fixture(scope="module")
def initialized_directory(tiny_backbone, tmp_path_factory):
    """A feature directory with a converted backbone, a row per frame, and no feature files."""
    root = tmp_path_factory.mktemp("initialized")
    video = write_video(root / "a.mp4", create_images(1))
    extract_features(video, root / "features", 1 / RATE, tiny_backbone).files["a"].unlink()
    return root / "features"


@pytest.fixture
def create_output_directory(initialized_directory, tmp_path):
    return lambda name="output": shutil.copytree(initialized_directory, tmp_path / name)


def test_features_do_not_depend_on_batch(tmp_path, create_output_directory):
    videos = [write_video(tmp_path / f"{count}.mp4", create_images(count)) for count in (1, 4)]
    files = extract_features(videos, create_output_directory()).files
    np.testing.assert_allclose(np.load(files["1"])[0], np.load(files["4"])[0], atol=1e-4)


def test_features_do_not_depend_on_thread_count(tmp_path, create_output_directory):
    video = write_video(tmp_path / "a.mp4", create_images(300, 32, 48))
    expected, actual = (
        np.load(extract_features(video, create_output_directory(name), threads=count).files["a"])
        for name, count in (("sequential", 1), ("parallel", 4))
    )
    assert len(np.unique(expected, axis=0)) == 300
    np.testing.assert_array_equal(actual, expected)


def test_roi_ignores_changes_outside_region(tmp_path, tiny_backbone):
    frames = np.array(create_images(4))
    frames[:, :, 80:] = frames[0, :, 80:]
    video = write_video(tmp_path / "a.mp4", frames)
    left, right = (
        np.load(extract_features(video, tmp_path / name, 0.1, tiny_backbone, roi=roi).files["a"])
        for name, roi in (("left", (0, 0, 0.4, 1)), ("right", "0.6,0,0.4,1"))
    )
    assert [len(np.unique(features, axis=0)) for features in (left, right)] == [4, 1]


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        *(("--roi", roi) for roi in ("0,0,1", "0,0,640,480", "0.5,0,0.6,1")),
        *(("--roi", roi) for roi in ("0,0,0,1", "0,nan,1,1", "-0.1,0,1,1", "left")),
        *(("--image-size", size) for size in (0, 8, 5000)),
        *(("--device", device) for device in ("gpu", "cuda:-1", "cuda:")),
    ],
)
def test_features_rejects_invalid_option(run_cli, tiny_backbone, flag, value):
    video = write_video(Path("a.mp4"), create_images(1))
    arguments = ["features", video, "--output", "output", "--backbone", tiny_backbone, flag, value]
    assert f"error: {flag} must be" in run_cli(*arguments, status=2).err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("row_seconds", 1),
        ("backbone", "facebook/dinov2-small"),
        ("roi", (0, 0, 0.5, 1)),
        ("image_size", 48),
    ],
)
def test_extract_features_rejects_settings_that_conflict_with_directory(
    tmp_path, create_output_directory, name, value
):
    video = write_video(tmp_path / "a.mp4", create_images(1))
    with pytest.raises(TvdeployError, match=f"conflicts with {name}"):
        extract_features(video, create_output_directory(), **{name: value})


def test_extract_features_defaults_to_two_rows_per_second(tmp_path, tiny_backbone):
    video = write_video(tmp_path / "a.mp4", create_images(3 * RATE))
    files = extract_features(video, tmp_path / "output", backbone=tiny_backbone).files
    assert np.load(files["a"]).shape == (6, 128)


def test_extract_features_continues_after_unreadable_video(tmp_path, create_output_directory):
    (tmp_path / "videos").mkdir()
    for name in "abcd":
        write_video(tmp_path / f"videos/{name}.mp4", create_images(10))
    (tmp_path / "videos/bad.mp4").write_bytes(b"not a video")
    result = extract_features(tmp_path / "videos", create_output_directory())
    assert (list(result.files), list(result.failures)) == (list("abcd"), ["bad"])


def test_extract_features_skips_unchanged_video(tmp_path, create_output_directory):
    video, directory = write_video(tmp_path / "a.mp4", create_images(10)), create_output_directory()
    inode = extract_features(video, directory).files["a"].stat().st_ino
    path = extract_features(video, directory).files["a"]
    assert (path.stat().st_ino, np.load(path).shape) == (inode, (10, 128))


def test_extract_features_reprocesses_video_replaced_by_older_file(
    tmp_path, create_output_directory
):
    video, directory = write_video(tmp_path / "a.mp4", create_images(10)), create_output_directory()
    extract_features(video, directory)
    os.utime(write_video(video, create_images(30)), (1e9, 1e9))
    assert np.load(extract_features(video, directory).files["a"]).shape == (30, 128)


def test_extract_features_rejects_directory_of_another_extractor(tmp_path, tiny_backbone):
    np.save(tmp_path / "a.npy", np.ones((2, 2)))
    video = write_video(tmp_path / "a.mp4", create_images(2))
    with pytest.raises(TvdeployError, match="another extractor"):
        extract_features(video, tmp_path, backbone=tiny_backbone)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["features", "infer"])
def test_peak_memory_is_independent_of_video_length(shared_video_model, tmp_path, command):
    images, peaks_mb = create_images(10), []
    shutil.copytree(shared_video_model.data_directory / "videos-features", tmp_path / "output")
    options = {
        "features": ["--output", tmp_path / "output"],
        "infer": ["--model", shared_video_model.directory],
    }
    for seconds in (60, 3600):
        video = tmp_path / f"{seconds}.mp4"
        write_video(video, (images[index // 5 % 10] for index in range(RATE * seconds)))
        arguments = [sys.executable, "-P", "-c", PEAK_MEMORY_SCRIPT, command, video]
        process_status = subprocess.check_output([*arguments, *options[command]], text=True)
        peaks_mb.append(int(process_status.partition("VmHWM:")[2].split()[0]) / 1024)
    assert peaks_mb[1] - peaks_mb[0] < 15


def test_cluster_features_match_local_features(tmp_path, create_output_directory):
    videos = [write_video(tmp_path / f"{count}.mp4", create_images(count)) for count in (6, 11)]
    expected = extract_features(videos, create_output_directory("local")).files
    with start_local_cluster(1) as cluster:
        directory = create_output_directory("cluster")
        actual = extract_features(videos, directory, cluster=cluster.scheduler_address).files
    assert actual.keys() == expected.keys() == {"6", "11"}
    for name, path in expected.items():
        np.testing.assert_allclose(np.load(actual[name]), np.load(path), atol=1e-5)
