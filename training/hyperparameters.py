"""Each recipe's hyperparameters. Their names are the keys of `--set KEY=VALUE`.

None means that the value is chosen from the training data.
"""

from typing import Annotated, Literal

from msgspec import Meta

from tvdeploy.runtime.records import Count, Fraction, PositiveFloat, PositiveFraction, Record
from tvdeploy.runtime.tasks import (
    BoundaryDistance,
    CellCount,
    ClipRowCount,
    SmoothingOrder,
    SmoothingWindow,
    TokenCount,
)

DropoutRate = Annotated[float, Meta(ge=0, lt=1)]
Coefficient = Annotated[float, Meta(ge=0, le=1e6)]
Prominence = Annotated[float, Meta(ge=1e-3, le=1)]  # With less, rounding noise produces seeds.
Size = Annotated[int, Meta(ge=1, le=8192)]
Depth = Annotated[int, Meta(ge=1, le=9)]
DEFAULT_WORD_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"


class LocalizationHyperparameters(Record, frozen=True, kw_only=True):
    threshold: Fraction = 0.15  # The minimum height of a seed.
    window: SmoothingWindow = 9
    order: SmoothingOrder = 2
    prominence: Prominence = 1e-3
    reach: BoundaryDistance | None = None  # The maximum rows from a seed to a boundary.
    overlap: PositiveFraction = 0.4  # The IoU threshold of NMS.

    def __post_init__(self) -> None:
        if self.window % 2 == 0 or self.order >= self.window:
            raise ValueError("window must be odd, and larger than order")


class DefaultLocalization(LocalizationHyperparameters, frozen=True, kw_only=True):
    epochs: Count = 30
    learning_rate: PositiveFloat = 3e-3
    weight_decay: Coefficient = 0.05
    batch: Size = 8
    training_rows: Count = 128
    hidden: Size | None = None
    blocks: Depth = 5
    normalization: Literal["layer", "none"] = "layer"
    dropout: DropoutRate = 0.1
    input_dropout: DropoutRate = 0.6  # Of whole feature columns.
    stretch: Annotated[float, Meta(ge=1, le=4)] = 2.0  # The maximum factor of time stretching.
    threshold: Fraction = 0.02
    window: SmoothingWindow = 3
    overlap: PositiveFraction = 0.2
    min_score: Fraction | None = None


class PaperLocalization(LocalizationHyperparameters, frozen=True, kw_only=True):
    epochs: Count = 12
    # Input noise and dropout keep the networks from memorizing the training videos.
    detector_noise: Coefficient = 0.5
    input_dropout: DropoutRate = 0.5  # Of whole feature columns.
    detector_share: Fraction = 0.7  # The fraction of the windows that it trains on in each epoch.
    batch: Size = 16  # Clips.
    learning_rate: PositiveFloat = 3e-4
    training_rows: Count = 2500
    clip_rows: ClipRowCount = 128
    mask: Literal["gate", "gaussian"] = "gate"
    gate_steps: Count = 6000
    beta: Coefficient = 1.25
    window: SmoothingWindow = 5
    min_score: Fraction = 0.025


class GroundingHyperparameters(Record, frozen=True, kw_only=True):
    word_vectors: str = DEFAULT_WORD_VECTORS  # A hub model, a GloVe text file, or `random`.
    overlap: Fraction = 0.5  # The IoU threshold of NMS.


class DefaultGrounding(GroundingHyperparameters, frozen=True, kw_only=True):
    epochs: Count = 10
    learning_rate: PositiveFloat = 2e-3
    weight_decay: Coefficient = 0.5
    batch: Size = 32
    cells: CellCount | None = None
    components: Size | None = None
    heads: Size = 2
    hidden: Size = 64
    blocks: Depth = 4
    dropout: DropoutRate = 0.3
    input_dropout: DropoutRate = 0.6
    inside_loss: Coefficient = 8.0
    max_words: TokenCount = 64


class PaperGrounding(GroundingHyperparameters, frozen=True, kw_only=True):
    epochs: Count = 15
    learning_rate: PositiveFloat = 1e-3
    weight_decay: Coefficient = 1e-4
    batch: Size = 64
    cells: CellCount = 64
    heads: Size = 16
    hidden: Size = 2048
    layers: Depth = 4
    inside_loss: Coefficient = 5.0
    max_words: TokenCount = 20

    def __post_init__(self) -> None:
        if self.hidden % (4 * self.heads):
            raise ValueError("hidden must be a multiple of 4 x heads")
