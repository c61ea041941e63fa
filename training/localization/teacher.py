"""Small networks whose per-row scores guide the pseudo-segments. They are never exported."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from tvdeploy.runtime.arrays import BoolArray, FloatArray, IndexArray

from ..network import apply_dropout
from ..schedules import compute_cosine_multiplier
from .targets import VideoTargets
from .windows import WindowSampler

HIDDEN_WIDTH = 128
BATCH_SIZE, WINDOW_ROWS = 8, 128
INPUT_NOISE = 1.2  # Keeps a teacher from memorizing the annotated rows.
VIDEO_MEAN_FRACTION = 0.4  # Subtracted from each row, because the scene dominates the features.
BACKGROUND_THRESHOLD = 0.7
# Takes logits, (batch, row_count, output_count), and each window's targets and row count.
LossFunction = Callable[[Tensor, list[VideoTargets], list[int]], Tensor]


class Teacher(nn.Module):
    """Maps three adjacent rows to `output_count` logits."""

    def __init__(self, width: int, output_count: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, HIDDEN_WIDTH)
        self.convolution = nn.Conv1d(HIDDEN_WIDTH, HIDDEN_WIDTH, 3, padding=1)
        self.head = nn.Linear(HIDDEN_WIDTH, output_count)
        nn.init.constant_(self.head.bias, -2)

    def forward(self, rows: Tensor, is_valid: Tensor | float = 1.0) -> Tensor:
        hidden = self.convolution((self.project(rows) * is_valid).mT).mT.relu()
        return self.head(apply_dropout(hidden, 0.3, self.training))

    @torch.no_grad()
    def predict_probabilities(self, rows: FloatArray) -> FloatArray:
        """Return shape (output_count, row_count) for one whole video."""
        centered = torch.from_numpy(rows - VIDEO_MEAN_FRACTION * rows.mean(0))
        return self(centered).sigmoid().numpy().T

    def fit_windows(
        self,
        videos: list[VideoTargets],
        features: Sequence[FloatArray],
        compute_loss: LossFunction,
        step_count: int,
        learning_rate: float,
    ) -> None:
        rng = np.random.default_rng(int(torch.randint(1 << 62, ())))
        sampler = WindowSampler(videos, WINDOW_ROWS)
        offsets = [VIDEO_MEAN_FRACTION * rows.mean(0) for rows in features]
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=0.05, fused=True)
        for step in range(step_count):
            batch = torch.zeros(BATCH_SIZE, sampler.row_count, features[0].shape[1])
            is_valid, windows, row_counts = torch.zeros(BATCH_SIZE, sampler.row_count, 1), [], []
            for index in range(BATCH_SIZE):
                video_index, position = sampler.sample_start(rng)
                start, targets = int(position), videos[video_index]
                rows = features[video_index][start : start + sampler.row_count]
                batch[index, : len(rows)] = torch.from_numpy(rows - offsets[video_index])
                is_valid[index, : len(rows)] = 1
                windows.append(targets.crop_window(start, 1, len(rows)))
                row_counts.append(len(rows))
            logits = self(batch + INPUT_NOISE * torch.randn_like(batch), is_valid)
            multiplier = compute_cosine_multiplier((step + 0.5) / step_count)
            optimizer.param_groups[0]["lr"] = learning_rate * multiplier
            optimizer.zero_grad()
            compute_loss(logits, windows, row_counts).backward()
            optimizer.step()
        self.eval()


def combine_with_background(probabilities: FloatArray) -> FloatArray:
    """Convert the class teacher's outputs, whose last is the background, to class scores."""
    return probabilities[:-1] * (1 - probabilities[-1])


def compute_click_loss(
    logits: Tensor, windows: list[VideoTargets], row_counts: list[int]
) -> Tensor:
    """Return the focal loss of the annotated rows and of background mined between them."""
    targets, weights = np.zeros(logits.shape, np.float32), np.zeros(logits.shape[:2], np.float32)
    background_scores = logits[..., -1].detach().sigmoid().numpy()
    for index, (window, row_count) in enumerate(zip(windows, row_counts, strict=True)):
        first_rows = np.maximum(window.spans[:, 0].astype(np.intp), 0)
        stop_rows = np.clip(window.spans[:, 1].round().astype(np.intp), first_rows + 1, row_count)
        for first, stop, class_index in zip(
            first_rows, stop_rows, window.class_indices, strict=True
        ):
            targets[index, first:stop, class_index] = 1
            weights[index, first:stop] = (stop - first) ** -0.5
        is_reviewed = window.flag_reviewed(np.arange(row_count))
        targets[index, :row_count, -1] = _mine_background(
            background_scores[index, :row_count], is_reviewed, first_rows, stop_rows
        )
    is_background = targets[..., -1]
    weights /= max(float(weights.sum()), 1)
    weights += is_background / max(float(is_background.sum()), 1)
    output_weights = weights[..., None] + _weigh_segment_margins(windows, logits.shape)

    selected = torch.from_numpy(output_weights.any(2))
    probabilities, expected = logits[selected].sigmoid(), torch.from_numpy(targets)[selected]
    foreground = pad(1 - probabilities[:, -1:].expand(-1, logits.shape[2] - 1), (0, 1), value=1)
    probabilities = (probabilities * foreground).clamp(1e-6, 1 - 1e-6)
    errors = (probabilities - expected).abs()
    return -(
        errors.square() * (1 - errors).log() * torch.from_numpy(output_weights)[selected]
    ).sum()


def _weigh_segment_margins(windows: list[VideoTargets], shape: Sequence[int]) -> FloatArray:
    """Return loss weights for the rows just outside annotated segments, in their class only."""
    weights, centers = np.zeros(shape, np.float32), np.arange(shape[1]) + 0.5
    for output, window in zip(weights, windows, strict=True):
        is_segment = ~window.is_click
        for (start, end), class_index in zip(
            window.spans[is_segment], window.class_indices[is_segment], strict=True
        ):
            distances = np.maximum(start - centers, centers - end)
            output[(distances > 0.5) & (distances < 1.5 + (end - start) / 4), class_index] = 1
    return weights / max(float(weights.sum()), 1)


def _mine_background(
    scores: FloatArray, is_reviewed: BoolArray, first_rows: IndexArray, stop_rows: IndexArray
) -> BoolArray:
    """In each gap, flag from the first to the last likely background row, or the likeliest."""
    is_background, scores = np.zeros(len(scores), bool), scores * is_reviewed
    gap_starts = np.maximum.accumulate([0, *stop_rows])
    for start, stop in zip(gap_starts, [*first_rows, len(scores)], strict=True):
        if stop <= start:
            continue
        likely = start + np.flatnonzero(scores[start:stop] > BACKGROUND_THRESHOLD)
        if len(likely):
            first, last = likely[0] if start else 0, likely[-1] + 1 if stop < len(scores) else stop
            is_background[first:last] = True
        elif is_reviewed[start:stop].all() or not len(first_rows):
            # The reviewed part of any other gap may lie entirely inside an action.
            is_background[start + scores[start:stop].argmax()] = True
    return is_background & is_reviewed


def compute_boundary_loss(
    logits: Tensor, windows: list[VideoTargets], row_counts: list[int]
) -> Tensor:
    """Return the cross-entropy against a Gaussian at each start and end, by class.

    The outputs are the starts of every class, and then the ends.
    """
    targets = np.zeros((*logits.shape[:2], 2, logits.shape[2] // 2), np.float32)
    weights, centers = np.zeros(logits.shape[:2], np.float32), np.arange(logits.shape[1]) + 0.5
    for index, (window, row_count) in enumerate(zip(windows, row_counts, strict=True)):
        weights[index, :row_count] = window.flag_supervised_rows(row_count)
        for span, class_index, weight in zip(
            window.spans, window.class_indices, window.weights, strict=True
        ):
            deviation = max(0.7, 0.08 * (span[1] - span[0]))
            gaussians = np.exp(-0.5 * np.square((centers[:, None] - span) / deviation))
            output = targets[index, ..., class_index]
            np.maximum(output, gaussians, out=output)
            is_near = (centers > span[0] - 3) & (centers < min(span[1] + 3, row_count))
            weights[index, is_near] = 2 * weight
    expected = torch.from_numpy(targets).flatten(2)
    losses = binary_cross_entropy_with_logits(logits, expected, reduction="none").sum(2)
    return (losses * torch.from_numpy(weights)).sum() / max(float(weights.sum()), 1)
