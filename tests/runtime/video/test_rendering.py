import av
import numpy as np
import pytest

from tests.runtime.video.synthetic import create_images, write_video
from tvdeploy.runtime.video.decoding import SampledFrame, sample_frames
from tvdeploy.runtime.video.rendering import FrameRenderer

RAW_INPUT = "-f rawvideo -pix_fmt rgb24 -s 64x48 -i -"
ORIENTATIONS = [(degrees, hflip) for degrees in (0, 90, 180, 270) for hflip in (False, True)]


def keep_size(width, height):
    return round(width), round(height)


def create_gradient():
    y, x = np.mgrid[:48, :64]
    return np.stack([30 + 3 * x, 30 + 4 * y, 220 - x - 2 * y], axis=2).astype(np.uint8)


def create_sample(image, pixel_format):
    return SampledFrame(av.VideoFrame.from_ndarray(image, "rgb24").reformat(format=pixel_format), 1)


def render_first_frame(path, choose_size=keep_size, roi=(0, 0, 1, 1)):
    return FrameRenderer(choose_size, roi).render(next(sample_frames(path, 1)))


def assert_close(image, expected, tolerance):
    assert image.shape == expected.shape
    assert np.abs(image.astype(int) - expected).mean() <= tolerance


def write_oriented_video(path, degrees, hflip):
    def set_rotation(stream):
        stream.set_display_rotation(degrees, hflip=hflip)

    return write_video(path, [create_gradient()], options={"crf": "5"}, prepare=set_rotation)


def orient_gradient(degrees, hflip):
    rotated = np.rot90(create_gradient(), degrees // 90)  # counterclockwise, as in FFmpeg
    return rotated[:, ::-1] if hflip else rotated


@pytest.mark.parametrize(("degrees", "hflip"), ORIENTATIONS)
def test_render_matches_ffmpeg_autorotation(run_ffmpeg, tmp_path, degrees, hflip):
    path = write_oriented_video(tmp_path / "a.mp4", degrees, hflip)
    expected = np.frombuffer(run_ffmpeg("-i", path, "-f rawvideo -pix_fmt rgb24 -"), np.uint8)
    shape = (64, 48, 3) if degrees % 180 else (48, 64, 3)
    assert_close(render_first_frame(path), expected.reshape(shape), 2)


@pytest.mark.parametrize(("degrees", "hflip"), ORIENTATIONS)
def test_render_locates_roi_in_displayed_frame(tmp_path, degrees, hflip):
    path = write_oriented_video(tmp_path / "a.mp4", degrees, hflip)
    displayed = orient_gradient(degrees, hflip)
    height, width = displayed.shape[:2]
    expected = displayed[height // 2 : height * 3 // 4, width // 8 : width // 2]
    assert_close(render_first_frame(path, roi=(0.125, 0.5, 0.375, 0.25)), expected, 2)


@pytest.mark.parametrize(
    ("name", "codec_ratio", "remux_options", "expected_width"),
    [
        ("a.ts", 2, "", 128),
        ("a.h264", 2, "", 128),
        ("a.mp4", 1, "-aspect 2", 96),
        ("a.mkv", 2, "-aspect 2", 96),
        ("a.mkv", 2, "-aspect 4:3", 64),
    ],
)
def test_render_applies_sample_aspect_ratio(
    run_ffmpeg, tmp_path, name, codec_ratio, remux_options, expected_width
):
    run_ffmpeg(f"-f lavfi -i color=s=64x48:d=0.2 -vf setsar={codec_ratio}", tmp_path / "source.mp4")
    run_ffmpeg("-i", tmp_path / "source.mp4", "-c copy", remux_options, tmp_path / name)
    assert render_first_frame(tmp_path / name).shape == (48, expected_width, 3)


def test_render_applies_sample_aspect_ratio_before_rotation(tmp_path):
    (sample,) = sample_frames(write_oriented_video(tmp_path / "a.mp4", 90, False), 1)
    assert FrameRenderer(keep_size).render(SampledFrame(sample.frame, 1, 2)).shape == (128, 48, 3)


@pytest.mark.parametrize("roi", [(0, 0, 1, 1), (1 / 64, 0, 63 / 64, 1)])
@pytest.mark.parametrize("color_range", ["tv", "pc"])
@pytest.mark.parametrize("matrix", ["bt709", "smpte170m", "bt2020nc"])
def test_render_applies_color_matrix_and_range(run_ffmpeg, tmp_path, matrix, color_range, roi):
    conversion = f"-vf zscale=m={matrix}:r={color_range},format=yuv420p -c:v ffv1"
    tags = f"-colorspace {matrix} -color_range {color_range}"
    image = create_gradient()
    run_ffmpeg(RAW_INPUT, conversion, tags, tmp_path / "a.mkv", input_bytes=image.tobytes())
    assert_close(render_first_frame(tmp_path / "a.mkv", roi=roi), image[:, round(64 * roi[0]) :], 1)


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_render_matches_ffmpeg_tone_mapping(run_ffmpeg, tmp_path, transfer):
    path = tmp_path / "a.mkv"
    to_hdr = f"zscale=tin=bt709:pin=bt709:t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl=800"
    encoding = f"-vf {to_hdr},format=yuv444p10le -c:v ffv1"
    run_ffmpeg(RAW_INPUT, encoding, path, input_bytes=create_gradient().tobytes())
    to_sdr = (
        "zscale=t=linear:npl=203:agamma=0,format=gbrpf32le,zscale=p=bt709,"
        f"tonemap=mobius:desat=0:peak={1000 / 203},zscale=t=bt709,format=gbrp"
    )
    expected = run_ffmpeg("-i", path, f"-vf {to_sdr} -f rawvideo -pix_fmt rgb24 -")
    assert_close(
        render_first_frame(path), np.frombuffer(expected, np.uint8).reshape(48, 64, 3), 1.5
    )


@pytest.mark.parametrize("tag", ["colorspace", "color_trc", "color_primaries"])
def test_render_accepts_every_color_tag(tag):
    sample = create_sample(np.full((48, 64, 3), 128, np.uint8), "yuv420p")
    for value in range(19):
        setattr(sample.frame, tag, value)
        assert np.ptp(FrameRenderer(keep_size).render(sample)) <= 2


@pytest.mark.parametrize("offset", range(0, 30, 6))
def test_render_preserves_small_object_in_4k_frame(offset):
    planes = np.full((2160 * 3 // 2, 3840), 128, np.uint8)
    planes[:2160] = 16
    planes[1000 + offset : 1012 + offset, 2000 + offset : 2012 + offset] = 235
    sample = SampledFrame(av.VideoFrame.from_ndarray(planes, "yuv420p"), 1)
    image = FrameRenderer(lambda *_: (126, 70)).render(sample)
    assert image[..., 1].sum() == pytest.approx(255 * 144 * 126 * 70 / (3840 * 2160), rel=0.15)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "nv12", "yuyv422", "yuv420p10le", "rgb24"])
@pytest.mark.parametrize("region", [(13, 7, 21, 15), (1, 1, 1, 1), (62, 46, 2, 2), (8, 4, 3, 1)])
def test_render_crops_at_exact_pixels(pixel_format, region):
    x, y, width, height = region
    sample = create_sample(create_images(1)[0], pixel_format)
    expected = FrameRenderer(keep_size).render(sample)[y : y + height, x : x + width]
    roi = (x / 64, y / 48, width / 64, height / 48)
    assert_close(FrameRenderer(keep_size, roi).render(sample), expected, 1.5)


@pytest.mark.parametrize("roi", [(0, 0, 1e-9, 1e-9), (1 - 1e-9, 1 - 1e-9, 1e-9, 1e-9)])
def test_render_enlarges_subpixel_roi_of_odd_sized_frame(roi):
    image = create_gradient()[:47, :63].copy()
    rendered = FrameRenderer(lambda *_: (126, 70), roi).render(create_sample(image, "yuv420p"))
    corner = -round(roi[0])
    assert_close(rendered, np.broadcast_to(image[corner, corner], (70, 126, 3)), 3)


def test_render_downscales_large_odd_roi():
    image = create_gradient().repeat(10, axis=0).repeat(10, axis=1)
    roi = (101 / 640, 51 / 480, 320 / 640, 240 / 480)
    rendered = FrameRenderer(lambda *_: (16, 12), roi).render(create_sample(image, "yuv420p"))
    assert_close(rendered, image[51:291, 101:421].reshape(12, 20, 16, 20, 3).mean(axis=(1, 3)), 1.5)


def test_render_follows_format_changes_in_concatenated_ts(run_ffmpeg, tmp_path):
    parts = [
        "-vf scale=out_color_matrix=bt601 -colorspace smpte170m -pix_fmt yuv420p",
        "-vf scale=out_color_matrix=bt709 -colorspace bt709 -pix_fmt yuv420p",
        "-vf scale=32:32,setsar=2 -colorspace smpte170m -pix_fmt yuv444p",
    ]
    source = "-f lavfi -i color=0xC83C28:64x48:d=1,format=rgb24 -c:v libx264"
    path = tmp_path / "a.ts"
    path.write_bytes(b"".join(run_ffmpeg(source, part, "-f mpegts -") for part in parts))
    renderer = FrameRenderer(keep_size)
    images = [renderer.render(sample) for sample in sample_frames(path, 0.5)]
    for image, height in zip(images, [48, 48, 48, 48, 32, 32], strict=True):
        assert_close(image, np.full((height, 64, 3), (200, 60, 40)), 2)


@pytest.mark.parametrize("transfer", [1, 16])
def test_render_returns_independent_deterministic_arrays(transfer):
    sample = create_sample(create_gradient(), "yuv420p")
    sample.frame.color_trc = transfer
    renderer = FrameRenderer(lambda *_: (21, 13))
    first, second = renderer.render(sample), renderer.render(sample)
    assert (first.dtype, first.flags.c_contiguous, first.flags.owndata) == (np.uint8, True, True)
    np.testing.assert_array_equal(first, second)
