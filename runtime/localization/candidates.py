"""Converts candidates, which are in rows, to segments."""

from ..arrays import FloatArray
from ..segments import Segment, sort_by_score
from ..tasks import LocalizationConfig

# Rounding errors far below this depend on the other inputs of a batch.
CANDIDATE_DECIMALS = 7


def create_segments(
    config: LocalizationConfig, row_seconds: float, min_score: float | None, candidates: FloatArray
) -> list[Segment]:
    """Convert the candidates that score at least `min_score` to segments, by descending score."""
    min_score = config.min_score if min_score is None else min_score
    candidates = candidates.round(CANDIDATE_DECIMALS)
    return sort_by_score(
        Segment(start * row_seconds, end * row_seconds, config.labels[int(label_index)], score)
        for start, end, label_index, score in candidates[candidates[:, 3] >= min_score].tolist()
    )
