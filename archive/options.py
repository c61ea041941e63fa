"""The options of batch inference."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tvdeploy.runtime.errors import InputError, Parameter, check_choice
from tvdeploy.runtime.filesystem import StrPath
from tvdeploy.runtime.loading import LoadOptions
from tvdeploy.runtime.model import InferenceOptions

from .formats import OutputFormat


@dataclass(frozen=True, kw_only=True)
class VisualizationOptions:
    plot: StrPath | None
    report: StrPath | None
    truth: StrPath | None
    subset: str | None
    fps: float | StrPath | None
    label_field: str | None

    def __post_init__(self) -> None:
        if self.truth and not self.is_enabled:
            raise InputError(
                *(
                    Parameter("truth"),
                    " is drawn by ",
                    Parameter("plot"),
                    " or ",
                    Parameter("report"),
                ),
                "; to score predictions, use `tvdeploy eval`",
            )

    @property
    def is_enabled(self) -> bool:
        return bool(self.plot or self.report)


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """The arguments of `infer`, which documents them."""

    queries: Sequence[str] | None
    load_options: LoadOptions
    selection: InferenceOptions
    row_seconds: float | StrPath | None
    output: StrPath | None
    output_format: OutputFormat
    clip_directory: Path | None
    cluster: str | None
    visualization: VisualizationOptions

    def __post_init__(self) -> None:
        check_choice("format", self.output_format, OutputFormat)
