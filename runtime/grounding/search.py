"""Searches a video's windows for each query, and merges their moments into one ranking."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from ..arrays import BoolArray, FloatArray
from ..backends.runner import Runners, Tensors
from ..features import Features
from ..tasks import BatchLimits, ExpectedIouRanking, GroundingConfig
from .grid import pool_into_grid
from .ranking import apply_greedy_nms, average_cells, normalize_log_length, rank_spans
from .tree import compute_leaf_probabilities, compute_sigmoid
from .vocabulary import Vocabulary
from .windows import Window, plan_windows

WINDOWS_PER_MOMENT = 2  # The tree runs on this many of a query's best windows per moment.
MIN_WINDOW_COUNT = 10
MIN_SPAN_COUNT = 8  # Per window, because calibration can reorder them.
BRIDGE_LOG_ODDS = -0.6  # A bridge is the likelier window to contain two scenes.
MAX_MERGED_OVERLAP = 0.25  # Of the shorter moment. A window's edge can cut a moment in two.
type TokenIds = Sequence[Sequence[int]]


@dataclass(frozen=True)
class MomentSearch:
    config: GroundingConfig
    runners: Runners
    limits: BatchLimits
    vocabulary: Vocabulary
    features: Features

    def find_moments(self, token_ids: TokenIds, top: int) -> list[FloatArray]:
        """Return each query's start rows, end rows and scores: (moment_count, 3), best first."""
        windows = plan_windows(self.features, self.config.windows)
        count = max(top, MIN_SPAN_COUNT)
        if len(windows) == 1:
            moments = self._iterate_moments(windows[0], token_ids, count)
            return [spans[np.argsort(-spans[:, 2], kind="stable")[:top]] for spans in moments]
        is_selected = self._select_windows(windows, token_ids, top)
        candidates = [np.zeros((0, 3))] * len(token_ids)
        for window_index in np.flatnonzero(is_selected.any(0)):
            query_indices = np.flatnonzero(is_selected[:, window_index]).tolist()
            selected_ids = [token_ids[index] for index in query_indices]
            new_moments = self._iterate_moments(windows[window_index], selected_ids, count)
            for index, new in zip(query_indices, new_moments, strict=True):
                candidates[index] = np.concatenate([candidates[index], new])
        return [self._merge_moments(spans, top) for spans in candidates]

    def iterate_logits(self, window: Window, token_ids: TokenIds) -> Iterator[Tensors]:
        """Encode a window once, and yield the graphs' outputs for each batch of queries."""
        grid = pool_into_grid(self.features, window, self.config.cell_count)
        inputs = {"grid": grid[None]}
        match self.config.ranking:
            case ExpectedIouRanking(training_row_range=row_range):
                inputs["extent"] = np.float32([normalize_log_length(window.row_count, row_range)])
        encoding = self.runners["video"].run(inputs)["video"]
        for queries in self._iterate_queries(token_ids):
            logits = dict(self.runners["query"].run({"video": encoding, **queries}))
            if self.config.has_matcher:
                logits |= self.runners["matcher"].run({"cells": grid, **queries})
                logits["match"] = pool_evidence(logits["evidence"])
            if window.is_bridge and "match" in logits:
                logits["match"] = logits["match"] + BRIDGE_LOG_ODDS
            yield logits

    def _iterate_queries(self, token_ids: TokenIds) -> Iterator[Tensors]:
        for batch in batched(token_ids, self.limits.queries, strict=False):
            embeddings, mask = self.vocabulary.embed_tokens(batch)
            yield {"words": embeddings, "mask": mask}

    def _select_windows(self, windows: list[Window], token_ids: TokenIds, top: int) -> BoolArray:
        """Flag each query's most probable windows: (query_count, window_count)."""
        count, cell_count = max(WINDOWS_PER_MOMENT * top, MIN_WINDOW_COUNT), self.config.cell_count
        if not self.config.has_matcher or len(windows) <= count:
            return np.ones((len(token_ids), len(windows)), bool)
        columns = []
        for batch in batched(windows, max(self.limits.rows // cell_count, 1), strict=False):
            cells = np.concatenate([pool_into_grid(self.features, w, cell_count) for w in batch])
            evidence = (
                self.runners["matcher"].run({"cells": cells, **queries})["evidence"]
                for queries in self._iterate_queries(token_ids)
            )
            columns.append(
                np.vstack([pool_evidence(e.reshape(len(e), -1, cell_count)) for e in evidence])
            )
        best_indices = np.argsort(-np.hstack(columns), 1, kind="stable")[:, :count]
        is_selected = np.zeros((len(token_ids), len(windows)), bool)
        np.put_along_axis(is_selected, best_indices, True, 1)
        return is_selected

    def _iterate_moments(
        self, window: Window, token_ids: TokenIds, top: int
    ) -> Iterator[FloatArray]:
        cell_rows = window.row_count / self.config.cell_count
        for logits in self.iterate_logits(window, token_ids):
            # (query_count, head_count, 2, cell_count), averaged over the heads.
            starts, ends = compute_leaf_probabilities(logits["navigator"]).mean(1).swapaxes(0, 1)
            evidence = logits.get("evidence")
            start, end, score = rank_spans(
                starts, ends, window.row_count, self.config, top, evidence
            )
            is_valid = score >= 0
            if evidence is not None:
                score = _calibrate_scores(
                    score, logits["match"], average_cells(start, end, evidence)
                )
            elif "match" in logits:
                score = score * compute_sigmoid(logits["match"][:, None])
            rows = window.start + cell_rows * np.stack([start, end], 2)
            for moments, flags in zip(np.dstack([rows, score]), is_valid, strict=True):
                yield moments[flags]

    def _merge_moments(self, candidates: FloatArray, top: int) -> FloatArray:
        start, end, score = candidates.T[:, None]
        spans = apply_greedy_nms(start, end, score, MAX_MERGED_OVERLAP, top, True)
        moments = np.concatenate(spans).T
        return moments[moments[:, 2] >= 0]


def pool_evidence(evidence: FloatArray) -> FloatArray:
    """Return the best mean of a sixth of the cells in a row. The cells are the last axis."""
    count = max(evidence.shape[-1] // 6, 1)
    sums = np.cumulative_sum(evidence, axis=-1, include_initial=True)
    return (sums[..., count:] - sums[..., :-count]).max(-1) / count


def _calibrate_scores(
    scores: FloatArray, match_logits: FloatArray, means: FloatArray
) -> FloatArray:
    """Give a window's best span the window's odds, and the others their fraction of those.

    The mean evidence of each other span's own cells limits its odds.
    """
    best = match_logits[:, None]
    logits = best + np.log(np.maximum(scores / scores[:, :1], 1e-300))
    logits[:, 1:] = np.minimum(logits, means + 1)[:, 1:]
    return compute_sigmoid(logits)
