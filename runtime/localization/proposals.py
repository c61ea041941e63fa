"""The interface between the scanner and a recipe's proposal decoder."""

from dataclasses import dataclass
from typing import Protocol

from ..arrays import FloatArray, IndexArray
from ..backends.runner import Tensors


@dataclass(frozen=True)
class Seeds:
    """Heatmap peaks, with row indices from the start of the video.

    Only those in `selected_indices` need a proposal. The others are their neighbors.
    """

    channel_indices: IndexArray
    row_indices: IndexArray
    scores: FloatArray
    selected_indices: IndexArray


@dataclass(frozen=True)
class ScanWindow:
    """The buffered features and detector outputs, each with the index of its first row."""

    features: FloatArray  # (row_count, width)
    features_start: int
    outputs: Tensors  # Detector outputs, each of shape (channel_count, row_count).
    outputs_start: int
    # Where the outputs join several videos, the start and stop of each row's video.
    video_bounds: tuple[IndexArray, IndexArray] | None = None


class ProposalDecoder(Protocol):
    """Turns each seed into candidates, each a start, an end, a label index and a score."""

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The name of each channel of the heatmap."""

    @property
    def lookahead_rows(self) -> int:
        """The heatmap rows that must follow a seed before its candidate is determined."""

    @property
    def feature_history_rows(self) -> int | None:
        """The feature rows that it reads before a seed, or None if it reads no features."""

    @property
    def max_seed_offset(self) -> float:
        """The rows by which a candidate can end before its seed."""

    def decode_proposals(self, seeds: Seeds, window: ScanWindow) -> FloatArray:
        """Return shape (candidate_count, 4), with times in rows from the start of the video."""
