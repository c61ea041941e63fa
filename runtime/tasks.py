"""Each task's decoding configuration, as the manifest stores it."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from .limits import MAX_BOUNDARY_DISTANCE, MAX_LABELS
from .records import Count, Fraction, PositiveFraction, Record, RowCount

BoundaryDistance = Annotated[int, Meta(ge=1, le=MAX_BOUNDARY_DISTANCE)]
SmoothingWindow = Annotated[int, Meta(ge=1, le=255)]
SmoothingOrder = Annotated[int, Meta(ge=0, le=8)]
ClipRowCount = Annotated[int, Meta(ge=2, le=1024)]
# A clip reaches to the adjacent seeds, or always as far as `max_boundary_distance`.
ClipExtent = Literal["neighbors", "fixed"]
CellCount = Literal[2, 4, 8, 16, 32, 64, 128, 256, 512]
TokenCount = Annotated[int, Meta(ge=1, le=512)]


class BatchLimits(Record, frozen=True, kw_only=True):
    """The largest input of one graph call along each axis. The runtime splits larger inputs."""

    rows: Count = 4096
    seeds: Count = 128
    queries: Count = 32


class HazardDecoding(Record, frozen=True, kw_only=True, tag="hazards"):
    """The detector outputs per-row boundary hazards for each label."""

    graph_names: ClassVar[tuple[str, ...]] = ("detector",)
    # A score is a geometric mean of the seed's peak, with this weight, and the segment's mean.
    peak_weight: Fraction = 0.0
    # It is multiplied by this power of the label's share of the best label's probability.
    rival_exponent: Annotated[float, Meta(ge=0, le=8)] = 0.0

    def get_axis_limits(self) -> dict[str, int]:
        return {}


class ClipDecoding(Record, frozen=True, kw_only=True, tag="clips"):
    """The paper's second stage: an estimator and a classifier read a clip around each seed."""

    graph_names: ClassVar[tuple[str, ...]] = ("detector", "clip", "estimator", "classifier")
    clip_rows: ClipRowCount
    clip_extent: ClipExtent = "neighbors"
    labels_per_seed: Annotated[int, Meta(ge=1, le=16)] = 1  # Actions can be simultaneous.

    def get_axis_limits(self) -> dict[str, int]:
        return {"taps": 2 * self.clip_rows}


class LocalizationConfig(Record, frozen=True, kw_only=True, tag="localization", tag_field="name"):
    task_name: ClassVar[str] = "localization"
    requires_queries: ClassVar[bool] = False

    labels: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_LABELS)]
    # The detector's receptive field on each side of a row.
    context_rows: Annotated[int, Meta(ge=0, le=MAX_BOUNDARY_DISTANCE)]
    max_boundary_distance: BoundaryDistance
    smoothing_window: SmoothingWindow
    smoothing_order: SmoothingOrder
    seed_threshold: Fraction
    min_prominence: Fraction
    nms_iou_threshold: PositiveFraction
    min_score: Fraction
    decoding: HazardDecoding | ClipDecoding
    tracks_long_actions: bool = False  # Whether a segment can exceed the boundary distance.

    @property
    def graph_names(self) -> tuple[str, ...]:
        return self.decoding.graph_names

    def get_axis_limits(self, limits: BatchLimits) -> dict[str, int]:
        """Return the maximum size of each named dynamic axis of the graphs."""
        return {"rows": limits.rows, "seeds": limits.seeds, **self.decoding.get_axis_limits()}


class LikelihoodRanking(Record, frozen=True, kw_only=True, tag="likelihood"):
    """The paper's ranking of spans, by start probability times end probability."""


class ExpectedIouRanking(Record, frozen=True, kw_only=True, tag="expected_iou"):
    """Ranks spans by expected IoU, under a prior on their length.

    The log prior of a span of k + 1 cells is `prior_base[k] + prior_slope[k] * x`, where x is the
    video's normalized log length.
    """

    prior_base: tuple[float, ...]
    prior_slope: tuple[float, ...]
    training_row_range: tuple[RowCount, RowCount]  # Of the shortest and longest training videos.


class WindowConfig(Record, frozen=True, kw_only=True):
    window_rows: RowCount  # The typical length of a training input.
    max_whole_rows: RowCount  # A longer video is searched in windows.


class GroundingConfig(Record, frozen=True, kw_only=True, tag="grounding", tag_field="name"):
    task_name: ClassVar[str] = "grounding"
    requires_queries: ClassVar[bool] = True
    labels: ClassVar[tuple[str, ...]] = ()  # Any sentence is a valid label.

    cell_count: CellCount
    max_tokens: TokenCount
    nms_iou_threshold: Fraction
    parent_decay: Fraction  # The fraction of a node's inside signal that its children inherit.
    ranking: LikelihoodRanking | ExpectedIouRanking
    windows: WindowConfig | None = None  # None if the training lengths are unknown.
    has_matcher: bool = False
    evidence_weight: Annotated[float, Meta(ge=0, le=8)] = 0.0  # Of the matcher, within a window.
    suppresses_nested: bool = False  # Whether NMS divides by the shorter span, not by the union.

    @property
    def graph_names(self) -> tuple[str, ...]:
        return ("video", "query", "matcher") if self.has_matcher else ("video", "query")

    def __post_init__(self) -> None:
        match self.ranking:
            case ExpectedIouRanking(prior_base=base, prior_slope=slope):
                if not len(base) == len(slope) == self.cell_count:
                    raise ValueError("prior_base and prior_slope need one value per cell")

    def get_axis_limits(self, limits: BatchLimits) -> dict[str, int]:
        """Return the maximum size of each named dynamic axis of the graphs."""
        return {
            "queries": limits.queries,
            "words": self.max_tokens,
            "rows": max(limits.rows, self.cell_count),
        }


TaskConfig = LocalizationConfig | GroundingConfig
