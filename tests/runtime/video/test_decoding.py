import av
import numpy as np
import psutil
import pytest

from tests.runtime.video.synthetic import (
    create_images,
    find_displayed_indices,
    sample_indices,
    sample_rows,
    write_video,
)
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.video import decoding
from tvdeploy.runtime.video.decoding import sample_frames


@pytest.mark.parametrize(
    ("name", "start"), [("a.mp4", 0), ("a.mp4", 7), ("a.mkv", 0), ("a.mkv", 7), ("a.ts", 40)]
)
@pytest.mark.parametrize("row_seconds", [0.25, 0.64])
def test_sample_frames_follows_variable_frame_rate(tmp_path, name, start, row_seconds):
    gaps = np.random.default_rng(0).choice([0.02, 0.04, 0.1, 1.3], 40, p=[0.3, 0.3, 0.3, 0.1])
    times = np.append(0, gaps.cumsum())
    path = write_video(tmp_path / name, create_images(len(times)), start + times)
    indices = sample_indices(path, row_seconds)
    assert indices == find_displayed_indices(times, row_seconds, len(indices))
    assert abs(len(indices) - times[-1] / row_seconds) <= 1


def test_sample_frames_gives_one_row_for_video_shorter_than_half_a_row(tmp_path):
    assert sample_indices(write_video(tmp_path / "a.mp4", create_images(3)), 10) == [2]


def test_sample_frames_rejects_more_than_max_rows(tmp_path):
    with pytest.raises(InputError, match="limit of 100,000,000 rows"):
        list(sample_frames(write_video(tmp_path / "a.mp4", create_images(5)), 1e-10))


def test_sample_frames_rejects_corrupt_video(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(100, 48, 48, 3), dtype=np.uint8)
    path = write_video(tmp_path / "a.mp4", images, options={"crf": "12", "preset": "ultrafast"})
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 20_000] = b"\xff" * 20_000
    path.write_bytes(content)
    with pytest.raises(InputError, match="corrupt"):
        sample_rows(path, 0.5)


def test_sample_frames_rejects_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        sample_rows(tmp_path / "a.mp4", 0.5)


def test_sample_frames_rejects_unknown_codec(tmp_path):
    path = write_video(tmp_path / "a.mkv", create_images(5))
    path.write_bytes(path.read_bytes().replace(b"V_MPEG4/ISO/AVC", b"V_UNKNOWN/CODEC"))
    with pytest.raises(InputError, match="no decoder"):
        sample_rows(path, 0.5)


@pytest.mark.parametrize(
    "cover_options", ["", "-f lavfi -i color=d=0.04 -c:v png -disposition:v attached_pic"]
)
def test_sample_frames_rejects_audio_file(run_ffmpeg, tmp_path, cover_options):
    run_ffmpeg("-f lavfi -i sine=d=1", cover_options, tmp_path / "a.mp4")
    with pytest.raises(InputError, match="only audio"):
        sample_rows(tmp_path / "a.mp4", 0.5)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_sample_frames_reads_default_track(run_ffmpeg, tmp_path, name):
    inputs = "-f lavfi -i color=s=32x32:d=1 -f lavfi -i color=s=64x48:d=1 -map 0 -map 1"
    run_ffmpeg(inputs, "-disposition:v:0 0 -disposition:v:1 default", tmp_path / name)
    assert [frame.width for frame in sample_rows(tmp_path / name, 0.5)] == [64, 64]


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("a.mp4", "ffconcat version 1.0\nfile private.ts\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nprivate.ts\n#EXT-X-ENDLIST\n"),
        ("concat:private.ts", "not a video"),
    ],
)
def test_sample_frames_never_opens_another_file(tmp_path, monkeypatch, name, playlist):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "private.ts", create_images(5))
    (tmp_path / name).write_text(playlist)
    with pytest.raises(InputError, match="cannot be read"):
        sample_rows((tmp_path / name).relative_to(tmp_path), 0.5)


def test_sample_frames_closes_file_with_generator(tmp_path):
    path = write_video(tmp_path / "a.mp4", create_images(50))
    samples = sample_frames(path, 0.1)
    next(samples)
    assert str(path) in [file.path for file in psutil.Process().open_files()]
    samples.close()
    assert str(path) not in [file.path for file in psutil.Process().open_files()]


@pytest.mark.parametrize("codec", ["libx264", "ffv1"])
def test_sample_frames_falls_back_from_unavailable_gpu(tmp_path, codec):
    path = write_video(tmp_path / "a.mkv", create_images(30), codec=codec)
    images, expected = (
        [frame.to_ndarray() for frame in sample_rows(path, 0.3, gpu_index=gpu_index)]
        for gpu_index in (999, None)
    )
    np.testing.assert_array_equal(images, expected)


def test_sample_frames_resumes_after_decoder_failure(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", create_images(100))
    expected, select_packets = sample_indices(path, 0.3), decoding.select_packets

    def fail_midway(*arguments):
        yield from list(select_packets(*arguments))[:50]
        raise av.InvalidDataError(1, "injected")

    monkeypatch.setattr(decoding, "select_packets", fail_midway)
    assert sample_indices(path, 0.3) == expected
