import av
import numpy as np
import pytest

from tests.runtime.video.synthetic import (
    X265_OPTIONS,
    create_images,
    find_displayed_indices,
    sample_rows,
    write_video,
)
from tvdeploy.runtime.video import decoding, selection

X264 = "keyint=12:scenecut=0:b-adapt=0"
X265 = f"{X265_OPTIONS}:keyint=12:scenecut=0:b-adapt=0"
ENCODINGS = {
    "h264.mp4": ("libx264", {"x264-params": X264}),
    "h264_long_gop.mkv": ("libx264", {"x264-params": "b-adapt=0:bframes=16:ref=8"}),
    "h264_no_b_frames.flv": ("libx264", {"x264-params": f"{X264}:bframes=0"}),
    "h264_open_gop.ts": ("libx264", {"x264-params": f"{X264}:open-gop=1:bframes=4"}),
    "h264_intra_refresh.mp4": ("libx264", {"x264-params": f"{X264}:intra-refresh=1:bframes=0"}),
    "h264_interlaced.ts": ("libx264", {"x264-params": f"{X264}:interlaced=1"}),
    "hevc_open_gop.mp4": ("libx265", {"x265-params": X265}),
    "hevc_open_gop.ts": ("libx265", {"x265-params": f"{X265}:bframes=7"}),
    "hevc_radl.mkv": ("libx265", {"x265-params": f"{X265}:open-gop=0:min-keyint=12:radl=2"}),
    "hevc_sub_layers.mp4": ("libx265", {"x265-params": f"{X265}:temporal-layers=3:keyint=32"}),
    "mpeg2_open_gop.ts": ("mpeg2video", {"g": "9", "bf": "2"}),
    "mpeg4_open_gop.mp4": ("mpeg4", {"g": "9", "bf": "2"}),
    "vp8.webm": ("libvpx", {"g": "10", "cpu-used": "8"}),
    "vp9.webm": ("libvpx-vp9", {"g": "20", "cpu-used": "8"}),
    "av1.mp4": ("libsvtav1", {"g": "17", "preset": "12", "svtav1-params": "lp=1"}),
    "mjpeg.mov": ("mjpeg", {}),
    "ffv1.mkv": ("ffv1", {"g": "6"}),
}


def write_encoding(directory, name, times):
    codec, options = ENCODINGS[name]
    return write_video(directory / name, create_images(len(times), 64, 64), times, codec, options)


def decode_all_frames(path):
    with av.open(path) as container:
        frames = list(container.decode(video=0))
        return frames, [frame.time - container.start_time / 1e6 for frame in frames]


def assert_equal_to_full_decode(path, row_durations, thread_count=2):
    frames, times = decode_all_frames(path)
    for row_seconds in row_durations:
        rows = sample_rows(path, row_seconds, thread_count=thread_count)
        assert abs(len(rows) - times[-1] / row_seconds) <= 1 + 0.4 / row_seconds
        indices = find_displayed_indices(times, row_seconds, len(rows))
        for frame, index in zip(rows, indices, strict=True):
            assert np.array_equal(frame.to_ndarray(), frames[index].to_ndarray()), row_seconds


@pytest.fixture
def forbid_full_decode(monkeypatch):
    monkeypatch.setattr(decoding, "_decode_all_frames", lambda *_: pytest.fail("full decode"))


@pytest.fixture
def selected_packets(monkeypatch):
    """Record the packets that reach the decoder."""
    items = []

    def record_packets(*arguments):
        for item in selection.select_packets(*arguments):
            items.append(item)
            yield item

    monkeypatch.setattr(decoding, "select_packets", record_packets)
    return items


@pytest.mark.usefixtures("forbid_full_decode")
@pytest.mark.parametrize("frame_gaps", [[0.04], [0.04, 0.04, 0.08, 0.4]], ids=["cfr", "vfr"])
@pytest.mark.parametrize("name", ENCODINGS)
def test_selected_frames_equal_full_decode(tmp_path, name, frame_gaps):
    rng = np.random.default_rng(list(name.encode()))
    path = write_encoding(tmp_path, name, np.append(0, rng.choice(frame_gaps, 99).cumsum()))
    for thread_count in (1, 4):
        assert_equal_to_full_decode(
            path, np.geomspace(0.03, 4, 7) * rng.uniform(0.7, 1.4, 7), thread_count
        )


@pytest.mark.usefixtures("forbid_full_decode")
@pytest.mark.parametrize("name", ["h264.mp4", "hevc_open_gop.mp4", "mpeg2_open_gop.ts"])
def test_selected_frames_equal_full_decode_at_deferral_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(selection, "MAX_DEFERRED_PACKETS", 5)
    path = write_encoding(tmp_path, name, np.arange(100) / 25)
    assert_equal_to_full_decode(path, [0.31, 0.9, 1.7])


@pytest.mark.usefixtures("forbid_full_decode")
@pytest.mark.parametrize("name", ["h264_open_gop.ts", "hevc_open_gop.ts", "mpeg2_open_gop.ts"])
def test_selected_frames_equal_full_decode_from_start_inside_gop(tmp_path, name):
    path = write_encoding(tmp_path, name, np.arange(100) / 25)
    content = path.read_bytes()
    path.write_bytes(content[len(content) // 188 // 5 * 188 :])
    assert_equal_to_full_decode(path, [0.05, 0.31, 0.9])


def test_sample_frames_detects_false_keyframe_flags(tmp_path, monkeypatch):
    read_packets = decoding.Demuxer.read_packets

    def flag_packets(demuxer):
        for packet in read_packets(demuxer):
            packet.is_keyframe = True
            yield packet

    monkeypatch.setattr(decoding.Demuxer, "read_packets", flag_packets)
    assert_equal_to_full_decode(write_encoding(tmp_path, "vp8.webm", np.arange(50) / 25), [0.3])


def test_sample_frames_handles_invisible_vp8_frames(run_ffmpeg, tmp_path):
    path = tmp_path / "a.webm"
    options = "-f lavfi -i testsrc2=64x48:d=3 -c:v libvpx -auto-alt-ref 1 -lag-in-frames 16"
    for number in (1, 2):
        run_ffmpeg(options, f"-pass {number} -passlogfile", tmp_path / "log", path)
    assert_equal_to_full_decode(path, [0.03, 0.11, 0.5])


@pytest.mark.parametrize(
    ("name", "max_count"), [("mjpeg.mov", 4), ("h264.mp4", 32), ("hevc_open_gop.mp4", 40)]
)
def test_select_packets_drops_unneeded_gops(tmp_path, selected_packets, name, max_count):
    sample_rows(write_encoding(tmp_path, name, np.arange(150) / 25), 3)
    assert 0 < len(selected_packets) <= max_count


def test_sample_frames_skips_non_reference_frames(tmp_path, monkeypatch):
    path = write_encoding(tmp_path, "h264_long_gop.mkv", np.arange(100) / 25)
    frames, decode_frames = [], decoding._decode_selected_frames

    def record_frames(*arguments):
        frames.extend(decode_frames(*arguments))
        return iter(frames)

    monkeypatch.setattr(decoding, "_decode_selected_frames", record_frames)
    sample_rows(path, 0.5)
    assert 8 <= len(frames) < 30


def test_select_packets_bounds_lookahead(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "MAX_DEFERRED_PACKETS", 20)
    path = write_encoding(tmp_path, "h264_long_gop.mkv", np.arange(200) / 25)
    with av.open(path) as container:
        packets = iter([packet for packet in container.demux() if packet.size])
        context = container.streams.video[0].codec_context
        items = selection.select_packets(packets, context, lambda pts: 0)
        next(items), next(items)
        assert len(list(packets)) > 120


@pytest.mark.parametrize(
    "name", ["h264.mp4", "h264_open_gop.ts", "hevc_open_gop.mp4", "mpeg4_open_gop.mp4"]
)
def test_start_row_skips_only_earlier_rows(tmp_path, forbid_full_decode, name):
    path = write_encoding(tmp_path, name, np.arange(60) / 25)
    expected = [frame.to_ndarray() for frame in sample_rows(path, 0.04)]
    assert decoding.count_video_rows(path, 0.04) == len(expected) == 60
    for start_row in range(1, 63, 5):
        actual = [frame.to_ndarray() for frame in sample_rows(path, 0.04, start_row=start_row)]
        np.testing.assert_array_equal(actual, expected[start_row:])
