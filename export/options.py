"""The options of an export."""

from dataclasses import dataclass

from tvdeploy.runtime.errors import InputError, Parameter, check_choice
from tvdeploy.runtime.filesystem import OneOrMorePaths, StrPath
from tvdeploy.runtime.manifest import DEFAULT_MAX_DROP, CalibrationMethod, Engine, Precision


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """The keyword arguments of `export`, which documents them."""

    engine: Engine = "onnx"
    precision: Precision = "fp32"
    max_drop: float = DEFAULT_MAX_DROP
    calibration: CalibrationMethod | None = None
    features: OneOrMorePaths | None = None
    val: StrPath | None = None
    val_subset: str | None = None
    fps: float | StrPath | None = None
    label_field: str | None = None
    row_seconds: float | StrPath | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        check_choice("engine", self.engine, Engine)
        check_choice("precision", self.precision, Precision)
        check_choice("calibration", self.calibration, CalibrationMethod)
        if not self.max_drop >= 0:
            raise InputError(
                Parameter("max_drop"), f" must be 0 or more points, not {self.max_drop}"
            )
