"""A self-contained HTML page with the video, and a timeline that seeks on a click."""

import base64
import html
import io
from contextlib import closing
from fractions import Fraction
from functools import partial
from importlib import resources
from pathlib import Path
from string import Template

from tvdeploy.runtime.terminal import escape_control_characters
from tvdeploy.runtime.video.decoding import sample_frames
from tvdeploy.runtime.video.encoding import Mp4Writer, fit_even_size
from tvdeploy.runtime.video.rendering import FrameRenderer

from .plot import AXIS_LEFT, AXIS_RIGHT, render_plot
from .timeline import Timeline

MAX_PREVIEW_SIDE = 640
MAX_PREVIEW_FPS = 15
MAX_PREVIEW_FRAME_COUNT = 9000  # A long video gets a lower frame rate, to keep the page small.


def render_report(timeline: Timeline, video_path: Path | None) -> bytes:
    table_rows = [
        f'<tr><td><button data-start="{segment.start:.3f}">{segment.start:.2f}</button></td>'
        f"<td>{segment.end:.2f}</td><td>{segment.score:.2f}</td>"
        f"<td>{_escape_html(segment.label)}</td></tr>"
        for segment in sorted(timeline.segments, key=lambda segment: segment.start)
    ]
    player = "<p>The features' directory has no video of this name.</p>"
    if video_path:
        source = _encode_data_uri("video/mp4", _encode_preview(video_path, timeline.duration))
        player = f'<video controls muted src="{source}"></video>'
    template = Template(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.substitute(
        title=_escape_html(timeline.title),
        player=player,
        plot=_encode_data_uri("image/svg+xml", render_plot(timeline, "svg")),
        left=100 * AXIS_LEFT,
        width=100 * (AXIS_RIGHT - AXIS_LEFT),
        seconds=timeline.duration,
        rows="\n".join(table_rows),
    ).encode()


def _escape_html(text: str) -> str:
    return html.escape(escape_control_characters(text))


def _encode_data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _encode_preview(video_path: Path, duration: float) -> bytes:
    """Return a small, silent H.264 copy, with the same time base as the predictions."""
    fps = max(min(MAX_PREVIEW_FPS, int(MAX_PREVIEW_FRAME_COUNT / duration)), 1)
    renderer, buffer = FrameRenderer(partial(fit_even_size, MAX_PREVIEW_SIDE)), io.BytesIO()
    with closing(Mp4Writer(buffer, Fraction(fps), crf="28")) as writer:
        for sampled in sample_frames(video_path, 1 / fps):
            writer.write_image(renderer.render(sampled), sampled.row_count)
    return buffer.getvalue()
