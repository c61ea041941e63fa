"""The agreement between two models' predictions, which needs no ground truth."""

from collections import defaultdict

import numpy as np

from tvdeploy.data.predictions import Predictions
from tvdeploy.runtime import Segment

from .matching import compute_iou_matrix


def compute_agreement(expected: Predictions, actual: Predictions, min_score: float | None) -> float:
    """Return the score-weighted percentage of each side's segments that the other side has too.

    A counterpart earns no credit at an IoU of 0.5, and full credit from an IoU of 0.8 and 90% of
    the score.

    Args:
        expected: Every candidate of the reference model.
        actual: Every candidate of the other model.
        min_score: The lowest score that needs a counterpart. With None, only the top moment of
            each query does.
    """
    credit = total_weight = 0.0
    for name in expected:
        groups = _group_by_label(expected[name]), _group_by_label(actual[name])
        for sources, counterparts in (groups, groups[::-1]):
            for label, segments in sources.items():
                for segment in segments[:1] if min_score is None else segments:
                    if segment.score >= (min_score or 0):
                        total_weight += segment.score
                        credit += _compute_credit(segment, counterparts.get(label, []))
    if min_score and not total_weight:  # Two empty results would agree whatever the error.
        return compute_agreement(expected, actual, 0.0)
    return 100 * credit / total_weight if total_weight else 100.0


def _group_by_label(segments: list[Segment]) -> dict[str, list[Segment]]:
    groups = defaultdict(list)
    for segment in segments:
        groups[segment.label].append(segment)
    return dict(groups)


def _compute_credit(segment: Segment, counterparts: list[Segment]) -> float:
    iou = compute_iou_matrix(counterparts, [(segment.start, segment.end)])[:, 0]
    scores = np.array([counterpart.score for counterpart in counterparts])
    credits = np.clip((iou - 0.5) / 0.3, 0, 1) * np.minimum(scores / 0.9, segment.score)
    return float(credits.max(initial=0))
