"""The manifest's schema: the contents of a model directory of the current format."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from .feature_statistics import FeatureStatistics
from .limits import MAX_WIDTH
from .records import PositiveFloat, Record
from .tasks import BatchLimits, TaskConfig
from .video.config import Backbone

FORMAT_VERSION = 2
MANIFEST_FILE = "manifest.json"
WEIGHTS_FILE = "weights.safetensors"
DEFAULT_MAX_DROP = 0.5  # Points of accuracy that fp16 or int8 may lose.

CalibrationMethod = Literal["minmax", "percentile", "entropy"]
Engine = Literal["onnx", "trt"]
Precision = Literal["fp32", "fp16", "int8"]
FileName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,99}\Z")]  # Never a path.


class Artifact(Record, frozen=True, kw_only=True):
    """A subdirectory of the model directory, with the SHA-256 of each file in it."""

    directory: FileName
    files: dict[FileName, str]


class Comparison(Record, frozen=True, kw_only=True):
    """One quantity, measured in fp32 and in the reduced precision."""

    fp32: float
    reduced: float


class PrecisionReport(Record, frozen=True, kw_only=True):
    """The result of one accuracy check of fp16 or int8 graphs."""

    metric_name: str
    accuracy: Comparison
    cpu_latency_ms: Comparison
    size_mb: Comparison
    reduced_mac_fraction: float  # Of all multiply-accumulates.
    fp32_layers: tuple[str, ...]
    calibration: CalibrationMethod
    max_drop: float

    @property
    def accuracy_drop(self) -> float:
        return self.accuracy.fp32 - self.accuracy.reduced


class ExportReport(Record, frozen=True, kw_only=True):
    network: PrecisionReport | None = None  # From features to segments.
    backbone: PrecisionReport | None = None  # From frames to segments.
    backbone_fp32_reason: str | None = None  # Why a backbone's precision was not reduced.
    engine_not_run_reason: str | None = None  # Why built engines could not be verified.


class EngineBuild(Record, frozen=True, kw_only=True):
    library: Literal["tensorrt", "tensorrt_rtx"]
    version: str
    gpu: str | None  # None for TensorRT-RTX engines that run on any RTX card.


class Export(Record, frozen=True, kw_only=True):
    """One engine and precision. Without a backbone of its own, it uses the trained artifact's."""

    engine: Engine
    precision: Precision
    artifact: Artifact
    weights_sha256: str
    batch_limits: BatchLimits = BatchLimits()
    build: EngineBuild | None = None
    report: ExportReport = ExportReport()

    @property
    def name(self) -> str:
        return f"{self.engine}-{self.precision}"


class TrainingDataConfig(Record, frozen=True, kw_only=True):
    """The training data's paths and options, which are the defaults of `export`."""

    features: tuple[str, ...]
    row_seconds: float | str | None
    labels: str
    subset: str | None = None
    val: str | None = None
    val_subset: str | None = None
    fps: float | str | None = None
    label_field: str | None = None
    skip_missing: bool = False


class Manifest(Record, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    task: TaskConfig
    recipe: Literal["default", "paper"]
    hyperparameters: dict[str, Any]
    width: Annotated[int, Meta(ge=1, le=MAX_WIDTH)]
    row_seconds: PositiveFloat | None  # None if it differed between training videos.
    trained: Artifact
    run_digest: str  # Of the training data and options.
    data: TrainingDataConfig | None = None
    backbone: Backbone | None = None
    statistics: FeatureStatistics | None = None
    exports: tuple[Export, ...] = ()
