"""One video's predictions with the model's intermediate signals, arranged in tracks to plot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tvdeploy.data.annotations import Annotation, get_label_key
from tvdeploy.runtime import Segment
from tvdeploy.runtime.arrays import FloatArray, IndexArray
from tvdeploy.runtime.backends.runner import Tensors
from tvdeploy.runtime.features import Features
from tvdeploy.runtime.grounding.model import GroundingModel
from tvdeploy.runtime.grounding.tree import (
    compute_inside_signal,
    compute_leaf_probabilities,
    compute_sigmoid,
)
from tvdeploy.runtime.grounding.windows import plan_windows
from tvdeploy.runtime.localization.model import LocalizationModel
from tvdeploy.runtime.model import InferenceOptions, Model

MAX_EMPTY_TRACK_COUNT = 12


@dataclass(frozen=True)
class Track:
    """A label or a query. Each signal's samples are evenly spaced over the video."""

    title: str
    signals: dict[str, FloatArray] = field(default_factory=dict)
    seed_times: Sequence[float] = ()
    segments: Sequence[Segment] = ()
    truth: Sequence[Annotation] = ()


@dataclass(frozen=True)
class Timeline:
    title: str
    duration: float
    segments: list[Segment]
    tracks: list[Track]


@dataclass(frozen=True)
class _Request:
    features: Features
    queries: Sequence[str] | None
    truth: Sequence[Annotation]
    options: InferenceOptions


def build_timeline(
    model: Model,
    paths: Sequence[Path],
    queries: Sequence[str] | None,
    truth: Sequence[Annotation],
    options: InferenceOptions,
) -> Timeline:
    row_seconds = model.resolve_row_seconds(options)
    with model.open_features(paths, row_seconds) as features:
        row_seconds = model.get_network_row_seconds(row_seconds)
        request = _Request(features, queries, truth, replace(options, row_seconds=row_seconds))
        segments, tracks = TRACERS[model.task.task_name](replace(model, statistics=None), request)
    tracks = [
        replace(
            track,
            segments=[segment for segment in segments if get_label_key(segment.label) == key],
            truth=[annotation for annotation in truth if get_label_key(annotation.label) == key],
        )
        for key, track in {get_label_key(track.title): track for track in tracks}.items()
    ]
    return Timeline(paths[0].name, len(features) * row_seconds, segments, tracks)


def _trace_grounding(model: GroundingModel, request: _Request) -> tuple[list[Segment], list[Track]]:
    queries, features = list(dict.fromkeys(request.queries or ())), request.features
    search, token_ids = model.create_search(features), model.tokenize_queries(queries)
    tiles = [
        window for window in plan_windows(features, model.task.windows) if not window.is_bridge
    ]
    parts = []
    for window in tiles:
        batches = search.iterate_logits(window, token_ids)
        parts.append(np.concatenate([_compute_signals(model, logits) for logits in batches]))
    signals, cell_count = np.concatenate(parts, 2), model.task.cell_count
    # The tiles differ in length, so their cells are resampled to an even spacing.
    positions = (np.arange(signals.shape[2]) + 0.5) / signals.shape[2] * len(features)
    edges = [0, *(window.stop for window in tiles)]
    signals = signals[
        ..., np.interp(positions, edges, cell_count * np.arange(len(edges))).astype(int)
    ]
    signals[:, 1:] /= signals[:, 1:].max((1, 2), keepdims=True) + 1e-300
    tracks = [
        Track(query, dict(zip(("inside", "start", "end"), values, strict=True)))
        for query, values in zip(queries, signals, strict=True)
    ]
    return model.predict_segments(features, queries, request.options), tracks


def _compute_signals(model: GroundingModel, logits: Tensors) -> FloatArray:
    """Return inside, start and end, (query_count, 3, cell_count), scaled by the window's match."""
    inside = compute_inside_signal(logits["decomposer"], model.task.parent_decay).mean(1)
    boundaries = compute_leaf_probabilities(logits["navigator"]).mean(1)
    signals = np.concatenate([inside[:, None], boundaries], 1)
    return (
        signals * compute_sigmoid(logits["match"][:, None, None]) if "match" in logits else signals
    )


def _trace_localization(
    model: LocalizationModel, request: _Request
) -> tuple[list[Segment], list[Track]]:
    chunks: list[tuple[FloatArray, IndexArray, IndexArray]] = []
    traced_model = replace(model, on_heatmap=lambda *chunk: chunks.append(chunk))
    segments = traced_model.predict_segments(request.features, request.queries, request.options)
    heatmap, channels, seed_rows = (
        np.concatenate(parts, -1) for parts in zip(*chunks, strict=True)
    )
    seed_times = (seed_rows + 0.5) * model.resolve_row_seconds(request.options)
    names = model.create_scanner().decoder.channel_names
    channel_tracks = {
        get_label_key(name): Track(
            name, {"heatmap": heatmap[index]}, seed_times[channels == index].tolist()
        )
        for index, name in enumerate(names)
    }
    # A single channel is always shown. Other labels are shown in order of first occurrence.
    intervals: list[Segment | Annotation] = [*segments, *request.truth]
    labels = [interval.label for interval in sorted(intervals, key=lambda interval: interval.start)]
    titles = [*names[: len(names) == 1], *labels] or names[:MAX_EMPTY_TRACK_COUNT]
    return segments, [channel_tracks.get(get_label_key(title), Track(title)) for title in titles]


TRACERS: dict[str, Callable[..., tuple[list[Segment], list[Track]]]] = {
    "localization": _trace_localization,
    "grounding": _trace_grounding,
}
