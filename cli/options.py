"""The options that several commands share."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Context, Exit, Option

from tvdeploy.runtime.manifest import Engine, Precision

DEFAULT_MODEL = Path("model")
DEVICE_METAVAR = "cpu|cuda|cuda:N"
logger = logging.getLogger(__name__)

ModelOption = Annotated[Path, Option(metavar="DIR", help="The model directory.")]
FeaturesOption = Annotated[
    list[Path] | None,
    Option(metavar="DIR", help="A directory of features or videos. Repeat it to join modalities."),
]
RowSecondsOption = Annotated[
    str | None,
    Option(metavar="S|FILE", help="The duration of one row, or a JSON file of it by video."),
]
SubsetOption = Annotated[
    str | None, Option(metavar="NAME", help="The subset of the labels to use.")
]
FpsOption = Annotated[
    str | None,
    Option(metavar="N|FILE", help="For labels in frames: the rate, or a JSON file of it by video."),
]
LabelFieldOption = Annotated[
    str | None, Option(metavar="NAME", help="The column, tier or attribute that has the labels.")
]
ValOption = Annotated[Path | None, Option(metavar="FILE", help="Validation labels.")]
ValSubsetOption = Annotated[str | None, Option(metavar="NAME", help="The subset to validate on.")]
EngineOption = Annotated[Engine | None, Option(help="Use an export for this engine.")]
PrecisionOption = Annotated[Precision | None, Option(help="Use an export in this precision.")]
DeviceOption = Annotated[str | None, Option(metavar=DEVICE_METAVAR, help="The device to run on.")]
ThreadsOption = Annotated[int | None, Option(metavar="N", help="CPU threads; all by default.")]
MinScoreOption = Annotated[
    float | None, Option(metavar="X", help="Keep segments that score X or more.")
]
TopOption = Annotated[
    int | None, Option(metavar="N", help="Keep the best N per video, or per query.")
]
BackboneOption = Annotated[
    str | None,
    Option(metavar="NAME", help="The image model for videos: a hub name or a directory."),
]
RoiOption = Annotated[
    str | None, Option(metavar="X,Y,W,H", help="Use only this region, in fractions of the frame.")
]
ImageSizeOption = Annotated[
    int | None,
    Option(
        metavar="PIXELS",
        help="Scale frames to about this many pixels squared; 112 for the default backbone.",
    ),
]
PortOption = Annotated[int, Option(metavar="N", help="The port; 0 takes any free one.")]
ClusterOption = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
TableOrJsonOption = Annotated[Literal["table", "json"], Option(help="The output format.")]


def get_keyword_arguments(context: Context, *exclusive_names: str) -> dict[str, Any]:
    """Return the command's options, as keyword arguments of its Python function.

    If one of the mutually exclusive `exclusive_names` is a flag, the configuration file's values
    for the others are dropped.
    """
    values = {name: None if value == () else value for name, value in context.params.items()}
    sources = {
        name: getattr(context.get_parameter_source(name), "name", "") for name in exclusive_names
    }
    if "COMMANDLINE" in sources.values():
        values |= {name: None for name, source in sources.items() if source == "DEFAULT_MAP"}
    return values


def exit_on_failures(failure_count: int, success_count: int) -> None:
    if failure_count and success_count:
        logger.error("%d of %d files failed", failure_count, failure_count + success_count)
    if failure_count:
        raise Exit(2)
