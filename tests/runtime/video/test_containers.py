import av
import numpy as np
import pytest

from tests.runtime.video.synthetic import (
    X265_OPTIONS,
    create_images,
    find_displayed_indices,
    sample_indices,
    truncate_file,
    write_video,
)
from tvdeploy.runtime.errors import InputError

FRAME_COUNT = 75
ROW_SECONDS = 0.13
H264 = "-c:v libx264 -preset veryfast -x264-params b-adapt=0 -bf 3"
# The encoder options by file name. B-frames are on wherever the codec has them.
FORMATS = {
    "a.mp4": f"{H264} -movflags faststart",
    "fragmented.mp4": f"{H264} -movflags frag_keyframe+empty_moov",
    "a.mov": H264,
    "a.3gp": "-c:v mpeg4 -bf 2 -c:a aac -movflags faststart",
    "a.mkv": H264,
    "a.webm": "-c:v libvpx -deadline realtime",
    "h264.avi": H264,
    "mpeg4.avi": "-c:v mpeg4 -bf 2",
    "a.wmv": "-c:v wmv2",
    "h264.flv": H264,
    "spark.flv": "-c:v flv -ar 44100",
    "mpeg2.mxf": "-c:v mpeg2video -bf 2",
    "h264.mxf": H264,
    "a.ts": H264,
    "mpeg2.mpg": "-c:v mpeg2video -bf 2",
    "h264.mpg": H264,
    "a.ogv": "-c:v libtheora -q:v 7",
}
SIZED_FORMATS = [name for name in FORMATS if not name.endswith((".ts", ".mpg", ".ogv"))]
# The FFmpeg CLI cannot write a delayed stream to these containers.
DELAYABLE_FORMATS = [name for name in FORMATS if not name.endswith((".avi", ".mxf", ".ogv"))]
AUDIO = "-f lavfi -i sine=duration=6:sample_rate=48000"


@pytest.fixture(scope="module")
def encode_video(run_ffmpeg):
    def encode(*arguments, rate=25):
        source = f"-f rawvideo -pix_fmt rgb24 -s 64x48 -r {rate} -i -"
        return run_ffmpeg(source, *arguments, input_bytes=create_images(FRAME_COUNT).tobytes())

    return encode


@pytest.fixture(scope="module")
def get_video(encode_video, tmp_path_factory):
    """Return the file of a format and variant. One process writes all formats of a variant."""
    directories = {}
    variants = {
        "silent": ("", "", FORMATS),
        "no_b_frames": ("", "-bf 0", FORMATS),
        "longer_audio": (AUDIO, "", FORMATS),
        "late_start": (AUDIO, "-vf setpts=PTS+2/TB -vsync passthrough", DELAYABLE_FORMATS),
    }

    def get(name, variant):
        if variant not in directories:
            directory = directories[variant] = tmp_path_factory.mktemp(variant)
            audio, options, names = variants[variant]
            common = "-pix_fmt yuv420p -g 12 -b:v 300k -threads 1"
            outputs = [(common, FORMATS[key], options, directory / key) for key in names]
            encode_video(audio, *(part for output in outputs for part in output))
        return directories[variant] / name

    return get


def assert_constant_rate(path, rate=25, start_seconds=0.0, indices=range(FRAME_COUNT)):
    row_count = int(np.ceil((start_seconds + len(indices) / rate) / ROW_SECONDS - 0.5))
    times = start_seconds + np.arange(len(indices)) / rate
    expected = [indices[i] for i in find_displayed_indices(times, ROW_SECONDS, row_count)]
    assert sample_indices(path, ROW_SECONDS) == expected


def read_video_delay(path):
    with av.open(path) as container:
        stream = container.streams.video[0]
        return float(stream.start_time * stream.time_base) - container.start_time / 1e6


@pytest.mark.parametrize("variant", ["silent", "no_b_frames"])
@pytest.mark.parametrize("name", FORMATS)
def test_sample_frames_gives_exact_times_in_each_container(get_video, name, variant):
    assert_constant_rate(get_video(name, variant))


@pytest.mark.parametrize("name", FORMATS)
def test_sample_frames_accepts_longer_audio(get_video, name):
    path = get_video(name, "longer_audio")
    assert_constant_rate(path, start_seconds=read_video_delay(path))


@pytest.mark.parametrize("name", DELAYABLE_FORMATS)
def test_sample_frames_repeats_first_frame_before_late_start(get_video, name):
    path = get_video(name, "late_start")
    # In fragmented MP4, the muxer extends the first frame instead of writing an edit list.
    delay = 2.02 if name == "fragmented.mp4" else read_video_delay(path)
    assert_constant_rate(path, start_seconds=delay)


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.3gp"])
def test_sample_frames_applies_edit_list(get_video, run_ffmpeg, tmp_path, name):
    run_ffmpeg("-ss 1.2 -i", get_video(name, "silent"), "-c copy", tmp_path / name)
    assert_constant_rate(tmp_path / name, indices=range(30, FRAME_COUNT))


@pytest.mark.parametrize("name", ["a.mkv", "a.webm", "h264.avi", "a.wmv", "h264.flv", "mpeg2.mxf"])
def test_sample_frames_accepts_stream_copy_excerpt(get_video, run_ffmpeg, tmp_path, name):
    run_ffmpeg("-ss 1.2 -i", get_video(name, "silent"), "-c copy", tmp_path / name)
    indices = sample_indices(tmp_path / name, 0.04)
    assert indices == sorted(indices)
    assert set(indices) >= set(range(36, FRAME_COUNT))


@pytest.mark.parametrize(
    ("name", "options", "rate"),
    [
        ("a.h264", H264, 30),
        ("a.h264", f"{H264} -bf 0", 10),
        ("a.hevc", f"-preset ultrafast -x265-params {X265_OPTIONS}", 50),
        ("a.m2v", "-bf 2", 30),
    ],
)
def test_sample_frames_uses_frame_rate_of_raw_stream(encode_video, tmp_path, name, options, rate):
    encode_video("-pix_fmt yuv420p", options, tmp_path / name, rate=rate)
    assert_constant_rate(tmp_path / name, rate)


def test_sample_frames_reorders_mp4_without_composition_offsets(get_video, run_ffmpeg, tmp_path):
    run_ffmpeg("-i", get_video("h264.avi", "silent"), "-c copy", tmp_path / "a.mp4")
    assert_constant_rate(tmp_path / "a.mp4")


@pytest.mark.parametrize("muxer", ["avi", "matroska", "flv", "asf"])
def test_sample_frames_accepts_file_written_to_pipe(encode_video, tmp_path, muxer):
    path = tmp_path / "video"
    path.write_bytes(encode_video(f"-pix_fmt yuv420p {H264} -bf 0 -f {muxer} -"))
    assert_constant_rate(path)


def test_sample_frames_repeats_frame_for_empty_theora_packets(run_ffmpeg, tmp_path):
    run_ffmpeg("-f lavfi -i color=gray:64x48:duration=2.6 -g 64 -c:v libtheora", tmp_path / "a.ogv")
    assert len(sample_indices(tmp_path / "a.ogv", 0.1)) == 26


@pytest.mark.parametrize("name", ["a.ts", "mpeg2.mpg", "h264.mpg"])
def test_sample_frames_reads_concatenated_files_in_sequence(get_video, tmp_path, name):
    (tmp_path / name).write_bytes(get_video(name, "silent").read_bytes() * 3)
    assert_constant_rate(tmp_path / name, indices=[*range(FRAME_COUNT)] * 3)


@pytest.mark.parametrize("starts", [(0, 0), (0, 0.4), (0, 500), (500, 0)])
def test_sample_frames_concatenates_ts_with_any_start_times(tmp_path, starts):
    images, path = create_images(20), tmp_path / "joined.ts"
    with path.open("wb") as file:
        for part, start in zip((images[:10], images[10:]), starts, strict=True):
            times = 1 + start + np.arange(10) / 25
            file.write(write_video(tmp_path / "part.ts", part, times).read_bytes())
    assert_constant_rate(path, indices=range(20))


def test_sample_frames_rejects_ts_with_lost_packets(tmp_path):
    path = write_video(tmp_path / "a.ts", create_images(FRAME_COUNT), options={"crf": "5"})
    content = path.read_bytes()
    offset = len(content) // 376 * 188
    path.write_bytes(content[:offset] + content[offset + 5 * 188 :])
    with pytest.raises(InputError, match="corrupt"):
        sample_indices(path, ROW_SECONDS)


@pytest.mark.parametrize("fraction", [0, 0.01, 0.3, 0.8, 0.95])
@pytest.mark.parametrize("variant", ["silent", "longer_audio"])
@pytest.mark.parametrize("name", SIZED_FORMATS)
def test_sample_frames_rejects_truncated_file(get_video, tmp_path, name, variant, fraction):
    (tmp_path / name).write_bytes(get_video(name, variant).read_bytes())
    with pytest.raises(InputError, match=f"{name}.*truncated"):
        sample_indices(truncate_file(tmp_path / name, fraction), ROW_SECONDS)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "h264.avi", "a.wmv", "h264.flv", "mpeg2.mxf"])
def test_sample_frames_rejects_zero_filled_download(get_video, tmp_path, name):
    content = get_video(name, "silent").read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match="truncated"):
        sample_indices(tmp_path / name, ROW_SECONDS)


def test_sample_frames_rejects_truncated_flv_without_file_size(get_video, tmp_path):
    content = get_video("h264.flv", "silent").read_bytes().replace(b"filesize", b"otherkey")
    with av.open(get_video("h264.flv", "silent")) as container:
        tag_offset = list(container.demux())[20].pos
    (tmp_path / "a.flv").write_bytes(content[:tag_offset])
    with pytest.raises(InputError, match="truncated: it ends at"):
        sample_indices(tmp_path / "a.flv", ROW_SECONDS)


def test_sample_frames_accepts_mp4_with_vendor_trailer(get_video, tmp_path):
    (tmp_path / "a.mp4").write_bytes(get_video("a.mp4", "silent").read_bytes() + b"trailer" * 9)
    assert_constant_rate(tmp_path / "a.mp4")
