"""Ridge regression from a sentence's embedding to its moment's features, its template.

The fit has a closed form, so each training sentence can get the template of a fit that excluded its
video. The tree then learns how reliable a template is on a new video.
"""

import torch
from torch import Tensor

from tvdeploy.runtime.arrays import FloatArray

from .default_network import TemplateTreeNetwork
from .query_dataset import QueryDataset, compute_cell_coverage

RIDGE_PENALTY = 10.0
COVARIANCE_SHRINKAGE = 1.5


@torch.no_grad()
def fit_templates(
    network: TemplateTreeNetwork, queries: QueryDataset, descriptors: FloatArray, variances: Tensor
) -> Tensor:
    """Set the network's template projection, and return the out-of-fold templates."""
    network.mean_embedding.copy_(queries.compute_mean_embedding())
    sentence_batches, moment_batches = [], []
    for batch in queries.iterate_batches(descriptors, network.device):
        sentence_batches.append(network.embed_sentences(batch.embeddings, batch.mask))
        moment_batches.append(pool_moments(network.get_appearance(batch.videos), batch.spans))
    sentences = torch.cat(sentence_batches)
    moments = torch.cat(moment_batches) / variances**0.25  # Now half whitened.
    projection, out_of_fold = fit_ridge_by_folds(sentences, moments, queries)

    squared_similarities = []
    for batch in queries.iterate_batches(descriptors, network.device):
        templates = sentences[batch.query_indices] @ projection
        squared_similarities.append(
            (network.get_appearance(batch.videos) @ templates[..., None]).square()
        )
    scale = torch.cat(squared_similarities).mean().sqrt().clamp(min=1e-3)
    network.template_projection.copy_(projection / scale)
    return out_of_fold / scale


def pool_moments(cells: Tensor, spans: Tensor) -> Tensor:
    """Average (query_count, cell_count, width) over each query's span."""
    coverage = compute_cell_coverage(spans, cells.shape[1])[:, None]
    return (coverage / coverage.sum(2, keepdim=True).clamp(min=1e-3) @ cells)[:, 0]


def compute_residual_precision(residuals: Tensor) -> Tensor:
    """Return a shrunk inverse covariance, which discounts what varies under one sentence."""
    centered = residuals - residuals.mean(0)
    covariance = centered.T @ centered / (centered.square().sum(0).mean() + 1e-12)
    identity = torch.eye(len(covariance), device=covariance.device)
    return torch.linalg.inv(covariance + COVARIANCE_SHRINKAGE * identity)


def fit_ridge_by_folds(
    inputs: Tensor, targets: Tensor, queries: QueryDataset
) -> tuple[Tensor, Tensor]:
    """Return the weights fitted on all queries, and each query's out-of-fold prediction."""
    fold_indices = torch.tensor(queries.fold_indices, device=inputs.device)
    penalty = RIDGE_PENALTY * len(queries) / queries.annotation_count  # Crops repeat a sentence.
    gram = inputs.T @ inputs + penalty * torch.eye(inputs.shape[1], device=inputs.device)
    cross_product, out_of_fold = inputs.T @ targets, torch.empty_like(targets)
    for fold_index in fold_indices.unique():
        is_held_out = fold_indices == fold_index
        fold_inputs, fold_targets = inputs[is_held_out], targets[is_held_out]
        out_of_fold[is_held_out] = fold_inputs @ torch.linalg.solve(
            gram - fold_inputs.T @ fold_inputs, cross_product - fold_inputs.T @ fold_targets
        )
    return torch.linalg.solve(gram, cross_product), out_of_fold
