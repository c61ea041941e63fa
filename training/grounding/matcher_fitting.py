"""Fits the matcher in closed form, and calibrates it on pairs that the fit did not see."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_expit
from torch import Tensor

from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.grounding.search import pool_evidence

from ..statistics import compute_principal_axes
from .matcher import RidgeMatcher, embed_sentences, normalize_l2
from .query_dataset import QueryDataset, cache_arrays
from .templates import compute_residual_precision, fit_ridge_by_folds, pool_moments

WHITENING_EXPONENT = 0.3
NEGATIVES_PER_QUERY = 8
MAX_CALIBRATION_QUERY_COUNT = 4000
PARAPHRASE_SIMILARITY = 0.7  # A clip with such a sentence is no negative.
# A Gaussian prior on the slope and offset. With few pairs, it keeps the scores below 0.5.
PRIOR_MEANS, PRIOR_DEVIATIONS = np.array([0.0, -1.5]), np.array([2.0, 1.0])


@torch.no_grad()
def fit_matcher(matcher: RidgeMatcher, queries: QueryDataset) -> None:
    """Set every buffer of a matcher that is on the CPU."""
    _fit_whitening(matcher, queries)
    grids = (torch.from_numpy(queries.read_grid(clip)) for clip in queries.clips)
    cells = cache_arrays(matcher.encode_cells(grid).numpy() for grid in grids)
    matcher.mean_embedding.copy_(queries.compute_mean_embedding())
    batches = queries.iterate_batches(cells, torch.device("cpu"))
    pairs = [
        (
            embed_sentences(batch.embeddings, batch.mask, matcher.mean_embedding),
            pool_moments(batch.videos, batch.spans),
        )
        for batch in batches
    ]
    sentences, moments = map(torch.cat, zip(*pairs, strict=True))
    projection, templates = fit_ridge_by_folds(sentences, moments - moments.mean(0), queries)
    precision = compute_residual_precision(moments - sentences @ projection)
    projection, templates = projection @ precision, templates @ precision
    scale = (sentences @ projection).norm(dim=1).median().clamp(min=1e-6)
    matcher.projection.copy_(projection / scale)
    positives, negatives = _score_held_out_pairs(
        matcher.limit_norms(templates / scale).numpy(), sentences.numpy(), cells, queries
    )
    matcher.calibration.copy_(_fit_calibration(positives, negatives, queries.annotation_count))


def _fit_whitening(matcher: RidgeMatcher, queries: QueryDataset) -> None:
    cells = normalize_l2(queries.sample_grids()).flatten(0, 1)
    matcher.cell_mean.copy_(cells.mean(0))
    axes, variances = compute_principal_axes((cells - cells.mean(0)).numpy(), matcher.axes.shape[1])
    floor = max(variances[-1], 0.02 * variances.mean(), 1e-12)
    matcher.axes.copy_(torch.from_numpy(axes))
    gains = (floor / np.maximum(variances, floor)) ** (WHITENING_EXPONENT / 2)
    matcher.axis_gains.copy_(torch.from_numpy(gains))
    matcher.typical_squared_norm.fill_(float(variances @ gains**2) + 1e-6)


def _score_held_out_pairs(
    templates: FloatArray, sentences: FloatArray, cells: FloatArray, queries: QueryDataset
) -> tuple[list[float], list[float]]:
    """Return the pooled similarity in each query's own clip, and in others of its fold."""
    rng, positives, negatives = np.random.default_rng(0), [], []
    clip_indices, folds = queries.clip_indices, queries.fold_indices
    for index in rng.permutation(len(queries))[:MAX_CALIBRATION_QUERY_COUNT]:
        positives.append(float(pool_evidence(cells[clip_indices[index]] @ templates[index])))
        for pool in (np.flatnonzero(folds == folds[index]), np.arange(len(queries))):
            is_paraphrase = sentences[pool] @ sentences[index] > PARAPHRASE_SIMILARITY
            excluded = [clip_indices[index], *clip_indices[pool[is_paraphrase]]]
            if len(others := np.setdiff1d(clip_indices[pool], excluded)):
                selected = rng.choice(others, NEGATIVES_PER_QUERY)
                negatives += pool_evidence(cells[selected] @ templates[index]).tolist()
                break
    return positives, negatives


def _fit_calibration(positives: list[float], negatives: list[float], pair_count: int) -> Tensor:
    """Fit a logistic regression in which each side weighs `pair_count`, with a positive slope."""
    if not negatives:
        return torch.tensor(PRIOR_MEANS)
    center, scale = np.mean(negatives), np.std([*positives, *negatives]) + 1e-6
    matched, mismatched = ((np.array(values) - center) / scale for values in (positives, negatives))

    def compute_loss(parameters: FloatArray) -> float:
        slope, offset = parameters
        likelihood = log_expit(slope * matched + offset).mean()
        likelihood += log_expit(-slope * mismatched - offset).mean()
        return (
            np.square((parameters - PRIOR_MEANS) / PRIOR_DEVIATIONS).sum() / 2
            - pair_count * likelihood
        )

    slope, offset = minimize(compute_loss, PRIOR_MEANS, bounds=[(0, None), (None, None)]).x
    return torch.tensor([slope / scale, offset - slope * center / scale])
