"""Student-t densities of each class and of the background, over a few directions of the rows.

A density is narrow for a static posture and wide for a varied movement, so it assigns the rows near
a boundary correctly. A classifier that is trained on the clicks covers only each action's center.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from tvdeploy.runtime.arrays import FloatArray, IndexArray

from .targets import VideoTargets

COMPONENT_COUNT = 128
MAX_FITTED_VALUE_COUNT = 1 << 25  # Bounds rows x (classes + components) in one fit.
DEGREES_OF_FREEDOM = 8
SHRINKAGE_ROW_COUNT = 20  # The weight of the pooled covariance in each covariance.
LIKELIHOOD_SCALE = 0.3  # Tempers the likelihood, because neighboring rows are correlated.
PRINCIPAL_AXIS_COUNT = 16
DISCRIMINANT_AXIS_COUNT = 16
MIXTURE_ITERATION_COUNT = 3


@dataclass(frozen=True)
class StudentDensities:
    """One density per row of `means`."""

    means: FloatArray
    covariances: FloatArray
    row_counts: FloatArray

    @classmethod
    def fit_rows(cls, rows: FloatArray, weights: FloatArray) -> StudentDensities:
        """Fit a density to each row of `weights`, (density_count, row_count)."""
        counts = weights.sum(1) + 1e-6
        means = (weights @ rows / counts[:, None]).astype(np.float32)
        scatters = []
        for mean, weight in zip(means, weights, strict=True):
            is_member = weight > 0.01
            centered = rows[is_member] - mean
            scatters.append((centered.T * weight[is_member]) @ centered)
        pooled = np.sum(scatters, 0, np.float64) / counts.sum() + 1e-3 * np.eye(rows.shape[1])
        total_counts = (counts + SHRINKAGE_ROW_COUNT)[:, None, None]
        return cls(means, (scatters + SHRINKAGE_ROW_COUNT * pooled) / total_counts, counts)

    def compute_log_density(self, rows: FloatArray) -> FloatArray:
        """Return shape (density_count, row_count), up to an additive constant."""
        whiteners = np.linalg.inv(np.linalg.cholesky(self.covariances)).astype(np.float32)
        log_densities = np.empty((len(self.means), len(rows)), np.float32)
        for output, mean, whitener in zip(log_densities, self.means, whiteners, strict=True):
            whitened = (rows - mean) @ whitener.T
            tail = np.log1p(np.einsum("ij,ij->i", whitened, whitened) / DEGREES_OF_FREEDOM)
            exponent = (DEGREES_OF_FREEDOM + len(mean)) / 2
            output[:] = np.log(whitener.diagonal()).sum() - exponent * tail
        return log_densities

    def compute_log_joint(self, rows: FloatArray) -> FloatArray:
        """Return the log densities plus their log weights as components of a mixture."""
        log_weights = np.log(self.row_counts / self.row_counts.sum(), dtype="f4")
        return self.compute_log_density(rows) + log_weights[:, None]


@dataclass(frozen=True)
class AppearanceModel:
    axes: FloatArray
    classes: StudentDensities
    background: StudentDensities
    background_log_prior: float  # It grows with the background's fraction of the rows.

    def compute_posteriors(self, rows: FloatArray, class_indices: IndexArray) -> FloatArray:
        """Return each class's tempered posterior, (class_count, row_count).

        Consecutive actions of `class_indices` can overlap, so each such pair has a density too.
        """
        rows, class_count = rows[:, : len(self.axes)] @ self.axes, len(self.classes.means)
        pairs = np.unique(np.sort([class_indices[:-1], class_indices[1:]], 0), axis=1)
        pairs = pairs[:, pairs[0] != pairs[1]]
        log_densities = np.concatenate(
            [
                self.classes.compute_log_density(rows),
                self._combine_classes(pairs).compute_log_density(rows),
                logsumexp(self.background.compute_log_joint(rows), 0, keepdims=True),
            ]
        )
        log_densities[-1] += self.background_log_prior / LIKELIHOOD_SCALE
        posteriors = softmax(LIKELIHOOD_SCALE * log_densities, 0)
        for pair, posterior in zip(pairs.T, posteriors[class_count:-1], strict=True):
            posteriors[pair] += posterior
        return np.minimum(posteriors[:class_count], 1)

    def _combine_classes(self, pairs: IndexArray) -> StudentDensities:
        """Return the densities of pairs, (2, pair_count), whose effects on the background add."""
        background_mean = np.average(self.background.means, 0, self.background.row_counts)
        means = self.classes.means[pairs].sum(0) - background_mean
        return StudentDensities(means, self.classes.covariances[pairs].mean(0), np.ones(len(means)))


def fit_appearance_model(
    videos: list[VideoTargets], features: Sequence[FloatArray], class_count: int
) -> AppearanceModel:
    """Fit the densities to the spans of `videos`, whose `features` are principal components."""
    row_count = sum(map(len, features))
    stride = row_count * (class_count + COMPONENT_COUNT) // MAX_FITTED_VALUE_COUNT + 1
    row_indices = [
        np.union1d(np.arange(0, len(rows), stride), targets.spans.mean(1).astype(np.intp))
        for targets, rows in zip(videos, features, strict=True)
    ]
    rows = np.concatenate(
        [
            rows[indices, :COMPONENT_COUNT]
            for rows, indices in zip(features, row_indices, strict=True)
        ]
    )
    variances = rows.var(0)
    whitening = (variances + 0.1 * variances.mean() + 1e-12) ** -0.5
    pairs = list(zip(videos, row_indices, strict=True))
    membership = np.concatenate([_compute_membership(*pair, class_count) for pair in pairs], 1)
    is_reviewed = np.concatenate([targets.flag_reviewed(indices) for targets, indices in pairs])
    background_weights = np.maximum((1 - membership.sum(0)) * is_reviewed, 1e-3)
    axes = whitening[:, None] * _select_axes(rows * whitening, membership, background_weights)
    rows = rows @ axes

    # The context of an action often resembles it, so the background has a component per class.
    nearest_classes = np.concatenate([_get_nearest_classes(*pair) for pair in pairs])
    responsibilities = np.arange(class_count)[:, None] == nearest_classes
    background = StudentDensities.fit_rows(rows, responsibilities * background_weights)
    for _ in range(MIXTURE_ITERATION_COUNT - 1):
        responsibilities = softmax(background.compute_log_joint(rows), 0)
        background = StudentDensities.fit_rows(rows, responsibilities * background_weights)
    log_prior = min(
        -0.9 * np.log(1.001 - np.average(background_weights, weights=is_reviewed + 1e-9)), 1.0
    )
    return AppearanceModel(axes, StudentDensities.fit_rows(rows, membership), background, log_prior)


def _select_axes(
    whitened: FloatArray, membership: FloatArray, background_weights: FloatArray
) -> FloatArray:
    """Return the leading principal axes, and those that separate the classes from background."""
    contrast = membership @ whitened / (membership.sum(1, keepdims=True) + 1e-6)
    contrast -= background_weights @ whitened / background_weights.sum()
    contrast[:, :PRINCIPAL_AXIS_COUNT] = 0
    _, singular_values, directions = np.linalg.svd(contrast, full_matrices=False)
    principal_axes = np.eye(whitened.shape[1], dtype=np.float32)[:PRINCIPAL_AXIS_COUNT]
    discriminant_axes = directions[singular_values > 1e-4][:DISCRIMINANT_AXIS_COUNT]
    return np.concatenate([principal_axes, discriminant_axes]).T


def _compute_membership(
    targets: VideoTargets, row_indices: IndexArray, class_count: int
) -> FloatArray:
    """Return the fraction of each of `row_indices` that each class covers."""
    membership = np.zeros((class_count, len(row_indices)), np.float32)
    for (start, end), class_index in zip(targets.spans, targets.class_indices, strict=True):
        covered = slice(*np.searchsorted(row_indices, [int(start), end]))
        rows = row_indices[covered]
        membership[class_index, covered] += np.minimum(rows + 1, end) - np.maximum(rows, start)
    return np.minimum(membership, 1)


def _get_nearest_classes(targets: VideoTargets, row_indices: IndexArray) -> IndexArray:
    if not len(targets.class_indices):
        return np.zeros(len(row_indices), np.intp)
    order = targets.spans.mean(1).argsort()
    centers = targets.spans.mean(1)[order]
    return targets.class_indices[
        order[np.searchsorted((centers[1:] + centers[:-1]) / 2, row_indices)]
    ]
