"""Generates a pseudo-segment for each click.

A teacher that is trained on the clicks gives the first spans. Each later iteration fits class
densities and a span prior to the current spans, and ranks every click's candidates again. The
teacher is the better guide where the scene dominates the features, and the densities are where
the rows of one class look alike.
"""

from dataclasses import dataclass, replace

import numpy as np

from tvdeploy.runtime.arrays import FloatArray

from .densities import AppearanceModel, fit_appearance_model
from .projection import project_features
from .span_cues import VideoEvidence, build_candidates, compute_log_odds, score_changes
from .span_prior import SpanPrior
from .targets import VideoTargets
from .teacher import Teacher, combine_with_background, compute_boundary_loss, compute_click_loss

ITERATION_COUNT = 5
BOUNDARY_TEACHER_ITERATION = 3  # It needs spans that are already close.
MIN_OVERLAP_LOG_ODDS = 10.0  # Summed over the rows that two classes would share.
# One set for all data. docs/methods.md says how they were fitted.
CUE_WEIGHTS = {
    "teacher_contrast": 9.0,
    "density_contrast": 7.5,
    "density_log_odds": 5.5,
    "hole_rows": -1.5,
    "change": 1.6,
    "boundary": 1.6,
    "log_length": 2.3,
    "gap_fraction": -3.6,
    "length_prior": 2.0,
    "position_prior": 1.6,
    "overlap": -2.5,
    "adjacency": 1.8,
}


@dataclass(frozen=True)
class _Models:
    class_teacher: Teacher
    boundary_teacher: Teacher | None = None
    appearance: AppearanceModel | None = None
    prior: SpanPrior | None = None

    def compute_evidence(
        self, rows: FloatArray, change_scores: FloatArray, estimates: VideoTargets
    ) -> VideoEvidence:
        scores = combine_with_background(self.class_teacher.predict_probabilities(rows))
        boundary_scores = None
        if self.boundary_teacher:
            boundary_scores = self.boundary_teacher.predict_probabilities(rows)
            boundary_scores = boundary_scores.reshape(2, *scores.shape)
        return VideoEvidence(
            change_scores,
            teacher_scores=scores,
            density_scores=self.appearance.compute_posteriors(rows, estimates.class_indices)
            if self.appearance
            else scores,
            boundary_scores=boundary_scores,
            prior=self.prior,
            previous_spans=estimates.spans,
        )


def generate_pseudo_labels(
    videos: list[VideoTargets], class_count: int, sample_rows: FloatArray, step_count: int
) -> list[VideoTargets]:
    """Replace each click with a span. Annotated segments are unchanged, and guide the others.

    Args:
        videos: The annotations.
        class_count: The number of labels.
        sample_rows: Rows that represent the training features.
        step_count: The optimizer steps of the class teacher.
    """
    if not any(targets.is_click.any() for targets in videos):
        return videos
    features = project_features([targets.video for targets in videos], sample_rows)
    width, change_scores = features[0].shape[1], [score_changes(rows) for rows in features]
    class_teacher = Teacher(width, class_count + 1)
    class_teacher.fit_windows(videos, features, compute_click_loss, step_count, 1e-3)
    models, estimates = _Models(class_teacher), videos
    for iteration in range(ITERATION_COUNT):
        if iteration:
            models = replace(
                models,
                appearance=fit_appearance_model(estimates, features, class_count),
                prior=SpanPrior.fit_spans(videos, estimates, class_count),
            )
        if iteration == BOUNDARY_TEACHER_ITERATION:
            teacher = Teacher(width, 2 * class_count)
            teacher.fit_windows(estimates, features, compute_boundary_loss, step_count // 2, 3e-3)
            models = replace(models, boundary_teacher=teacher)
        estimates = [
            _estimate_spans(targets, models.compute_evidence(rows, changes, previous))
            for targets, rows, changes, previous in zip(
                videos, features, change_scores, estimates, strict=True
            )
        ]
    return estimates


def _estimate_spans(targets: VideoTargets, evidence: VideoEvidence) -> VideoTargets:
    spans = targets.spans.copy()
    for index in np.flatnonzero(targets.is_click).tolist():
        spans[index] = build_candidates(targets, index, evidence).estimate_span(CUE_WEIGHTS)
    if evidence.prior:
        _extend_into_neighbors(spans, targets, evidence.density_scores)
    _separate_repeats(spans, targets)
    return replace(targets, spans=spans)


def _extend_into_neighbors(spans: FloatArray, targets: VideoTargets, densities: FloatArray) -> None:
    """Extend a pseudo-segment into an adjacent span of another class, where the rows show both."""
    classes, rows = targets.class_indices, spans.round().astype(np.intp)
    for index in np.flatnonzero(targets.is_click):
        for side, step in ((0, -1), (1, 1)):
            neighbor, edge = index + step, rows[index, side]
            if not 0 <= neighbor < len(spans) or classes[neighbor] == classes[index]:
                continue
            if not rows[neighbor, 0] - 1 <= edge <= rows[neighbor, 1] + 1:
                continue
            shared = np.arange(edge, rows[neighbor, side], step) + side - 1
            gains = compute_log_odds(densities[classes[index], shared]).cumsum()
            if gains.max(initial=0) > MIN_OVERLAP_LOG_ODDS:
                spans[index, side] = edge + step * (gains.argmax() + 1)


def _separate_repeats(spans: FloatArray, targets: VideoTargets) -> None:
    """Split the rows that two consecutive pseudo-segments of one class share."""
    for class_index in np.unique(targets.class_indices):
        indices = np.flatnonzero(targets.is_click & (targets.class_indices == class_index))
        left, right = indices[:-1], indices[1:]
        is_overlap = (spans[left, 1] > spans[right, 0]) & (
            targets.spans[left, 0] < targets.spans[right, 0]
        )
        left, right = left[is_overlap], right[is_overlap]
        spans[left, 1] = spans[right, 0] = (spans[left, 1] + spans[right, 0]) / 2
