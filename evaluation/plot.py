"""Plots a timeline with Matplotlib."""

import io
import textwrap
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from tvdeploy.runtime.filesystem import GENERATOR_NAME
from tvdeploy.runtime.terminal import escape_control_characters

from .timeline import Timeline, Track

AXIS_LEFT, AXIS_RIGHT = 0.16, 0.985  # The time axis's limits, as fractions of the image's width.
MAX_TRACK_COUNT = 40
MAX_POINT_COUNT = 4000
IMAGE_FORMATS = ("png", "svg", "pdf", "jpg")
SIGNAL_COLORS = {"heatmap": "#d9730d", "inside": "#d9730d", "start": "#1a7f37", "end": "#a432a8"}
PREDICTION_COLOR, TRUTH_COLOR = "#2563c9", "#555555"
RC_PARAMETERS: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "font.size": 9,
}
METADATA_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": GENERATOR_NAME}},
    **{name: {"metadata": {"Creator": GENERATOR_NAME}} for name in ("svg", "pdf")},
    **{name: {"pil_kwargs": {"comment": GENERATOR_NAME}} for name in ("jpg", "jpeg")},
}


def render_plot(timeline: Timeline, image_format: str) -> bytes:
    tracks = timeline.tracks[:MAX_TRACK_COUNT]
    with matplotlib.rc_context(RC_PARAMETERS), warnings.catch_warnings():
        if image_format == "svg":  # The viewer supplies the fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        height = 0.95 + len(tracks) * (0.55 if len(tracks) > 4 else 1.0)
        figure = Figure(figsize=(12, height), dpi=110)
        figure.subplots_adjust(AXIS_LEFT, 0.5 / height, AXIS_RIGHT, 1 - 0.45 / height, hspace=0.15)
        all_axes = figure.subplots(len(tracks), sharex=True, squeeze=False)[:, 0]
        legend: dict[str, Any] = {}
        for axes, track in zip(all_axes, tracks, strict=True):
            _draw_signals(axes, track, timeline.duration)
            _draw_intervals(axes, track)
            _style_axes(axes, track.title)
            handles, names = axes.get_legend_handles_labels()
            legend.update(zip(names, handles, strict=True))
        all_axes[-1].set(xlim=(0, timeline.duration), xlabel="seconds")
        title = escape_control_characters(timeline.title)
        if omitted_count := len(timeline.tracks) - len(tracks):
            title += f" ({omitted_count} more tracks are not drawn)"
        figure.text(AXIS_LEFT, 1 - 0.28 / height, title, weight="bold")
        figure.legend(legend.values(), legend, loc="upper right", ncols=6, frameon=False)
        buffer = io.BytesIO()
        figure.savefig(buffer, format=image_format, **METADATA_OPTIONS.get(image_format, {}))
    return buffer.getvalue()


def _draw_signals(axes: Any, track: Track, duration: float) -> None:
    for name, signal in track.signals.items():
        bin_starts = np.arange(0, len(signal), len(signal) // MAX_POINT_COUNT + 1)
        edges = np.append(bin_starts, len(signal)) * duration / len(signal)
        is_filled = name in ("heatmap", "inside")
        style = {"color": SIGNAL_COLORS[name], "fill": is_filled, "alpha": 0.35 if is_filled else 1}
        axes.stairs(np.maximum.reduceat(signal, bin_starts), edges, label=name, **style)
    if times := track.seed_times:
        axes.plot(times, [1.1] * len(times), "v", ms=3, c=SIGNAL_COLORS["heatmap"], label="seeds")


def _draw_intervals(axes: Any, track: Track) -> None:
    if track.segments:
        bars = [(segment.start, segment.end - segment.start) for segment in track.segments]
        colors = [
            (PREDICTION_COLOR, 0.15 + 0.85 * min(segment.score, 1)) for segment in track.segments
        ]
        axes.broken_barh(
            bars, (-0.36, 0.28), facecolors=colors, edgecolor="white", label="predicted"
        )
    if bars := [
        (annotation.start, annotation.end - annotation.start)
        for annotation in track.truth
        if annotation.end > annotation.start
    ]:
        axes.broken_barh(
            bars, (-0.68, 0.24), facecolor=TRUTH_COLOR, edgecolor="white", label="truth"
        )
    if clicks := [
        annotation.start for annotation in track.truth if annotation.end == annotation.start
    ]:
        axes.plot(clicks, [-0.56] * len(clicks), "o", ms=4, c=TRUTH_COLOR, label="clicks")


def _style_axes(axes: Any, title: str) -> None:
    title = textwrap.fill(escape_control_characters(title), 26, max_lines=3, placeholder="...")
    axes.set_ylabel(title, rotation=0, ha="right", va="center")
    axes.set(ylim=(-0.75, 1.25), yticks=[])
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color("#cccccc")
    axes.tick_params(length=0)
