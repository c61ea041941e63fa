"""The localization model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from ..arrays import Array, FloatArray
from ..errors import InputError, Parameter
from ..features import Features, read_rows
from ..model import DEFAULT_OPTIONS, InferenceOptions, Model, Request, map_requests
from ..segments import Segment, sort_by_score
from ..tasks import LocalizationConfig
from .candidates import create_segments
from .hazards import HazardDecoder
from .joint_decoding import decode_jointly
from .scanner import HeatmapCallback, Scanner
from .stream import Stream

MAX_JOINED_ROWS = 512


@dataclass(frozen=True, kw_only=True)
class LocalizationModel(Model):
    task: LocalizationConfig
    on_heatmap: HeatmapCallback | None = None  # For plots and benchmarks.

    @property
    def default_min_score(self) -> float:
        return self.task.min_score

    def predict_segments(
        self,
        features: Any,
        queries: Sequence[str] | None,
        options: InferenceOptions = DEFAULT_OPTIONS,
    ) -> list[Segment]:
        self.check_queries(queries)
        row_seconds = self.resolve_row_seconds(options)
        if video_path := self._get_video_path(features):
            row_seconds = self.get_network_row_seconds(row_seconds)
            return self._scan_video(video_path, row_seconds, options.min_score)[: options.top]
        with self.open_features(features, row_seconds) as rows:
            return self._select_segments(self._scan_rows(rows), options)

    def predict_batch(
        self, requests: Sequence[Request], thread_count: int = 1
    ) -> list[list[Segment] | InputError]:
        if len(requests) < 2 or not isinstance(
            decoder := self.create_scanner().decoder, HazardDecoder
        ):
            return super().predict_batch(requests, thread_count)
        outcomes: list[Any] = map_requests(self._detect_short_input, requests, thread_count)
        if indices := [
            index for index, outcome in enumerate(outcomes) if isinstance(outcome, dict)
        ]:
            all_candidates = decode_jointly(
                self.task, decoder, [outcomes[index] for index in indices]
            )
            for index, candidates in zip(indices, all_candidates, strict=True):
                *_, options = requests[index]
                outcomes[index] = self._select_segments(candidates, options)
        return outcomes

    def stream(self, *, min_score: float | None = None, row_seconds: float | None = None) -> Stream:
        seconds = self.resolve_row_seconds(
            InferenceOptions(min_score=min_score, row_seconds=row_seconds)
        )
        return Stream(self, seconds, min_score)

    def check_queries(self, queries: Sequence[str] | None) -> None:
        if queries is not None:
            raise self._create_task_error()

    def disable_thresholds(self) -> Self:
        return replace(self, task=msgspec.structs.replace(self.task, seed_threshold=0.0))

    def create_scanner(self) -> Scanner:
        return Scanner(self.task, self.runners, self.batch_limits, self.on_heatmap)

    def _detect_short_input(
        self, features: Any, queries: Sequence[str] | None, options: InferenceOptions
    ) -> dict[str, Array] | list[Segment]:
        """Return the detector's outputs for a short input, and the segments of any other."""
        if queries is not None or self._get_video_path(features):
            return self.predict_segments(features, queries, options)
        with self.open_features(features, self.resolve_row_seconds(options)) as rows:
            if len(rows) > min(MAX_JOINED_ROWS, self.batch_limits.rows):
                return self._select_segments(self._scan_rows(rows), options)
            return self.runners["detector"].run({"features": read_rows(rows, 0, len(rows))})

    def _select_segments(self, candidates: FloatArray, options: InferenceOptions) -> list[Segment]:
        row_seconds = self.get_network_row_seconds(self.resolve_row_seconds(options))
        return create_segments(self.task, row_seconds, options.min_score, candidates)[: options.top]

    def _scan_video(self, path: Path, row_seconds: float, min_score: float | None) -> list[Segment]:
        """Stream the video's features, so that memory does not depend on its length."""
        assert self.extractor
        stream = replace(self, statistics=None).stream(min_score=min_score, row_seconds=row_seconds)
        segments = []
        for chunk in self.extractor.iterate_chunks(path, row_seconds):
            segments += stream.push(chunk)
        return sort_by_score(segments + stream.close())

    def _scan_rows(self, rows: Features) -> FloatArray:
        scanner, candidates = self.create_scanner(), []
        window_count = math.ceil(len(rows) / (self.batch_limits.rows - 2 * self.task.context_rows))
        for window_number in range(1, window_count + 1):
            stop = len(rows) * window_number // window_count
            window = read_rows(rows, scanner.next_window_start, stop)
            candidates.append(scanner.process_window(window, window_number == window_count))
        return np.concatenate(candidates)

    def _create_task_error(self) -> InputError:
        return InputError(
            "this is a localization model, so it takes no query: remove ",
            Parameter("queries"),
            ", or call locate()",
        )
