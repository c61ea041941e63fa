"""Synthetic features for any timeline of actions, for the demo, tests and benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tvdeploy.runtime.arrays import FloatArray

Action = tuple[float, float, int]  # The start and end in rows, and the class index.
LATENT_WIDTH = 48


@dataclass(frozen=True)
class SyntheticFeatureGenerator:
    """A linear latent model of each class. Videos from equal generators share one distribution."""

    class_count: int
    width: int
    noise: float = 0.3
    drift: float = 0.2
    context_similarity: float = 0.0  # How much the rows around an action resemble it.
    instance_variation: float = 0.1  # How much two actions of one class differ.
    seed: int = 0

    def generate_features(
        self, actions: Sequence[Action], row_count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Return one video's non-negative features, of shape (row_count, width)."""
        model_rng = np.random.default_rng(self.seed)
        class_vectors = model_rng.normal(size=(self.class_count, 3, LATENT_WIDTH))
        projection = model_rng.normal(size=(LATENT_WIDTH, self.width)) / np.sqrt(LATENT_WIDTH)

        latent = self.noise * rng.normal(size=(row_count, LATENT_WIDTH))
        fast_drift = _sample_smooth_noise(row_count, 8, rng)
        latent += self.drift * (fast_drift + _sample_smooth_noise(row_count, 120, rng))
        edges: FloatArray = np.arange(row_count + 1.0)
        for start, end, class_index in actions:
            mean, phase_direction, context_offset = class_vectors[class_index]
            mean = mean + self.instance_variation * rng.normal(size=LATENT_WIDTH)
            inside = np.diff(np.clip(edges, start, end))
            rows_before, rows_after = (2 + 0.7 * (end - start)) * rng.random(2)
            context = np.diff(np.clip(edges, start - rows_before, end + rows_after)) - inside
            phase = np.clip((edges[1:] - 0.5 - start) / (end - start), 0, 1) - 0.5
            latent += 0.5 * (np.outer(inside, mean) + np.outer(inside * phase, phase_direction))
            latent += 0.5 * self.context_similarity * np.outer(context, mean + 0.5 * context_offset)
        features = latent @ projection + self.noise * rng.normal(size=(row_count, self.width))
        return np.asarray(np.maximum(features + 0.5, 0), np.float32)


def _sample_smooth_noise(row_count: int, knot_spacing: int, rng: np.random.Generator) -> FloatArray:
    """Interpolate linearly between Gaussian knots that are `knot_spacing` rows apart."""
    knots = rng.normal(size=(row_count // knot_spacing + 3, LATENT_WIDTH))
    positions = np.arange(row_count) / knot_spacing + rng.random()
    lower = positions.astype(int)
    weight = (positions - lower)[:, None]
    return np.asarray((1 - weight) * knots[lower] + weight * knots[lower + 1])


def sample_timeline(
    row_count: int,
    class_count: int,
    rng: np.random.Generator,
    length_range: tuple[float, float] = (3, 48),
    overlap_probability: float = 0.15,
    repeat_probability: float = 0.0,
) -> list[Action]:
    """Sample sparse actions. Some overlap one of another class, or repeat immediately."""
    actions: list[Action] = []
    start = rng.uniform(0, 40)
    while True:
        length = float(np.exp(rng.uniform(*np.log(length_range))))
        if start + length > row_count:
            return actions
        class_index = int(rng.integers(class_count))
        actions.append((start, start + length, class_index))
        draw, offset = rng.random(), length
        if draw < overlap_probability:
            class_index = (class_index + int(rng.integers(1, class_count))) % class_count
            offset = length / 2
        if draw < overlap_probability + repeat_probability and start + offset + length <= row_count:
            start += offset
            actions.append((start, start + length, class_index))
        start += length + rng.uniform(15, 70)
