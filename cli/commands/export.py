"""The `export` command."""

import sys
from typing import Annotated

from typer import Context, Option

from tvdeploy.runtime.manifest import DEFAULT_MAX_DROP, CalibrationMethod, Engine, Precision

from .. import options


def run_export(
    context: Context,
    model: options.ModelOption = options.DEFAULT_MODEL,
    engine: Annotated[Engine, Option(help="ONNX Runtime or TensorRT.")] = "onnx",
    precision: Annotated[Precision, Option(help="Of the weights and activations.")] = "fp32",
    max_drop: Annotated[
        float, Option(metavar="POINTS", help="The accuracy that fp16 or int8 may lose.")
    ] = DEFAULT_MAX_DROP,
    calibration: Annotated[
        CalibrationMethod | None, Option(help="How int8 ranges are chosen; minmax by default.")
    ] = None,
    features: options.FeaturesOption = None,
    val: options.ValOption = None,
    val_subset: options.ValSubsetOption = None,
    fps: options.FpsOption = None,
    label_field: options.LabelFieldOption = None,
    row_seconds: options.RowSecondsOption = None,
    device: Annotated[
        str | None, Option(metavar="cuda|cuda:N", help="The GPU to build TensorRT engines for.")
    ] = None,
) -> None:
    """Export the model, verify it, and check it against an accuracy budget."""
    from tvdeploy.export import export

    from ..formatting import format_export

    sys.stdout.write(format_export(export(**options.get_keyword_arguments(context)), model))
