"""Batches of training sentences, and the targets that both grounding recipes use."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tvdeploy.runtime.arrays import FloatArray, IndexArray
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.grounding.grid import pool_into_grid
from tvdeploy.runtime.grounding.vocabulary import Vocabulary

from ..statistics import MAX_SAMPLE_VALUE_COUNT
from .clips import Clip

FOLD_COUNT = 10
ITERATION_BATCH_SIZE = 128


@dataclass(frozen=True)
class QueryBatch:
    query_indices: IndexArray
    videos: Tensor
    embeddings: Tensor
    mask: Tensor
    spans: Tensor  # (query_count, 2), in cells.


class QueryDataset:
    """The training sentences, each with its clip. `clip_inputs` has an array per clip."""

    def __init__(
        self, clips: list[Clip], vocabulary: Vocabulary, cell_count: int, max_tokens: int
    ) -> None:
        queries = [(i, clip, span) for i, clip in enumerate(clips) for span in clip.annotations]
        self.clips, self.clip_indices = clips, np.array([index for index, _, _ in queries])
        self.annotation_count = len({(clip.video.name, span) for _, clip, span in queries})
        group_indices = {group: i for i, group in enumerate(sorted({clip.group for clip in clips}))}
        self.fold_indices = np.array([group_indices[c.group] % FOLD_COUNT for _, c, _ in queries])
        self.token_ids = vocabulary.tokenize_queries(
            [span.label for *_, span in queries], max_tokens
        )
        fractions = [clip.compute_fractions(span) for _, clip, span in queries]
        self._spans = (np.clip(fractions, 0, 1) * cell_count).astype(np.float32)
        self._vocabulary, self._cell_count = vocabulary, cell_count

    def __len__(self) -> int:
        return len(self.clip_indices)

    def read_grid(self, clip: Clip) -> FloatArray:
        features = clip.video.open_features()
        try:
            return pool_into_grid(features, clip.window, self._cell_count)
        except InputError as error:
            raise error.add_context(clip.video.paths[0]) from None

    def sample_grids(self) -> Tensor:
        """Return evenly spaced clips' grids, as many as suit a fit in memory."""
        value_count = len(self.clips) * self._cell_count * self.clips[0].video.width
        clips = self.clips[:: value_count // MAX_SAMPLE_VALUE_COUNT + 1]
        return torch.tensor(np.stack([*map(self.read_grid, clips)]))

    def compute_mean_embedding(self) -> Tensor:
        tokens, counts = np.unique(np.concatenate(self.token_ids), return_counts=True)
        return torch.from_numpy(counts / counts.sum() @ self._vocabulary.vectors[tokens])

    def sample_batches(
        self,
        clip_inputs: FloatArray,
        device: torch.device,
        step_count: int,
        batch_size: int,
        rng: np.random.Generator,
    ) -> Iterator[QueryBatch]:
        batch_size = min(batch_size, len(self))
        pass_count = math.ceil(step_count * batch_size / len(self))
        order = np.concatenate([rng.permutation(len(self)) for _ in range(pass_count)])
        for indices in order[: step_count * batch_size].reshape(step_count, batch_size):
            yield self._create_batch(clip_inputs, device, indices)

    def iterate_batches(
        self, clip_inputs: FloatArray, device: torch.device
    ) -> Iterator[QueryBatch]:
        for start in range(0, len(self), ITERATION_BATCH_SIZE):
            indices = np.arange(start, min(start + ITERATION_BATCH_SIZE, len(self)))
            yield self._create_batch(clip_inputs, device, indices)

    def _create_batch(
        self, clip_inputs: FloatArray, device: torch.device, indices: IndexArray
    ) -> QueryBatch:
        embeddings, mask = self._vocabulary.embed_tokens([self.token_ids[i] for i in indices])
        arrays = clip_inputs[self.clip_indices[indices]], embeddings, mask, self._spans[indices]
        return QueryBatch(indices, *(torch.tensor(array, device=device) for array in arrays))


def cache_arrays(arrays: Iterable[FloatArray]) -> FloatArray:
    """Stack float32 arrays of one shape in a memory-mapped temporary file."""
    with tempfile.TemporaryFile() as file:
        for array in arrays:
            file.write(array.tobytes())
        file.flush()
        return np.asarray(np.memmap(file, np.float32, "r")).reshape(-1, *array.shape)


def compute_gaussian_targets(centers: Tensor, deviation: Tensor | float, cell_count: int) -> Tensor:
    distances = (torch.arange(cell_count, device=centers.device) - centers[..., None]) / deviation
    return (-distances * distances / 2).softmax(-1)


def compute_cell_coverage(spans: Tensor, cell_count: int) -> Tensor:
    """Return the fraction of each cell that is inside each span: (query_count, cell_count)."""
    edges = torch.arange(cell_count + 1, device=spans.device, dtype=spans.dtype)
    return edges.clamp(spans[:, :1], spans[:, 1:]).diff()
