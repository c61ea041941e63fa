"""Follows an action that is longer than a seed's boundary search, from seed to seed.

The state is one open action per label, so an action can have any length.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import FloatArray
from .proposals import ScanWindow, Seeds

MIN_SEED_SCORE = 0.5  # A weaker seed neither opens nor extends an action.


@dataclass
class _OpenAction:
    start: float
    end: float
    score: float


class LongActionTracker:
    """Opens an action for each candidate that is longer than `max_boundary_distance`."""

    def __init__(self, max_boundary_distance: int) -> None:
        self._max_distance = max_boundary_distance
        self.seed_interval = max(max_boundary_distance // 4, 1)
        self._open_actions: dict[int, _OpenAction] = {}
        self._finished: list[tuple[float, float, int, float]] = []

    def add_seeds(self, seeds: Seeds, window: ScanWindow, start: int, stop: int) -> Seeds:
        """Append evenly spaced seeds from row `start` to `stop`, because a plateau has no peak."""
        rows = np.arange(start + -start % self.seed_interval, stop, self.seed_interval)
        scores = window.outputs["heat"][:, rows - window.outputs_start]
        channels, columns = np.nonzero(scores >= MIN_SEED_SCORE)
        return Seeds(
            np.concatenate([seeds.channel_indices, channels]),
            np.concatenate([seeds.row_indices, rows[columns]]),
            np.concatenate([seeds.scores, scores[channels, columns]]),
            np.concatenate([seeds.selected_indices, len(seeds.scores) + np.arange(len(channels))]),
        )

    def absorb_candidates(
        self, candidates: FloatArray, seeds: Seeds, peak_count: int
    ) -> FloatArray:
        """Merge candidates into long actions, and return the remaining ones of the peaks.

        A candidate that opens an action is returned with an infinite score, so that it suppresses
        its duplicates. It must not be emitted.
        """
        seed_rows, seed_scores = (
            seeds.row_indices[seeds.selected_indices],
            seeds.scores[seeds.selected_indices],
        )
        is_kept = np.arange(len(candidates)) < peak_count
        labels = candidates[:, 2].astype(np.intp)
        is_strong = seed_scores >= MIN_SEED_SCORE
        can_open = is_strong & (candidates[:, 1] - candidates[:, 0] > self._max_distance)
        indices = np.flatnonzero(np.isin(labels, [*self._open_actions, *labels[can_open]]))
        for index in indices[seed_rows[indices].argsort(kind="stable")].tolist():
            (start, end, _, score), label = candidates[index].tolist(), int(labels[index])
            action, row = self._open_actions.get(label), int(seed_rows[index])
            # A candidate that only touches the action may be an adjacent repeat.
            is_overlap = action and start + self.seed_interval <= action.end
            if action and (row < action.end or (is_overlap and is_strong[index])):
                action.score, is_kept[index] = max(action.score, score), False
                if is_overlap and is_strong[index]:
                    action.end = max(action.end, end)
            elif can_open[index]:
                if action:
                    self._finish_action(label)
                self._open_actions[label] = _OpenAction(start, end, score)
                candidates[index, 3], is_kept[index] = np.inf, True
        return candidates[is_kept]

    def pop_finished(self, decoded_stop: float) -> FloatArray:
        """Return, as candidates, the actions that no seed from `decoded_stop` on can extend."""
        for label, action in list(self._open_actions.items()):
            if action.end + self._max_distance <= decoded_stop:
                self._finish_action(label)
        finished, self._finished = self._finished, []
        return np.reshape(finished, (-1, 4))

    def _finish_action(self, label: int) -> None:
        action = self._open_actions.pop(label)
        self._finished.append((action.start, action.end, label, action.score))
