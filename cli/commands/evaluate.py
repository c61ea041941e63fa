"""The `eval` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from .. import options


def run_eval(
    context: Context,
    truth: Annotated[Path, Option(metavar="FILE", help="The true segments, clicks or sentences.")],
    features: options.FeaturesOption = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Score these predictions instead of a model.")
    ] = None,
    model: options.ModelOption = options.DEFAULT_MODEL,
    subset: options.SubsetOption = None,
    fps: options.FpsOption = None,
    label_field: options.LabelFieldOption = None,
    iou: Annotated[
        str | None, Option(metavar="LIST", help="Thresholds, as 0.3,0.5 or 0.5:0.05:0.95.")
    ] = None,
    format: options.TableOrJsonOption = "table",
    output: Annotated[Path | None, Option(metavar="FILE", help="The file to write.")] = None,
    min_score: options.MinScoreOption = None,
    top: options.TopOption = None,
    row_seconds: options.RowSecondsOption = None,
    engine: options.EngineOption = None,
    precision: options.PrecisionOption = None,
    device: options.DeviceOption = None,
    threads: options.ThreadsOption = None,
) -> None:
    """Score the model, or a file of predictions, against labels."""
    from tvdeploy.archive.formats import infer_output_format
    from tvdeploy.archive.output_paths import check_output_paths
    from tvdeploy.evaluation import evaluate
    from tvdeploy.runtime.filesystem import write_output_file

    from ..formatting import format_scores

    check_output_paths([output], [truth, predictions], model)
    arguments = options.get_keyword_arguments(context, "features", "predictions")
    del arguments["format"], arguments["output"]
    text = format_scores(evaluate(**arguments), "json" in (format, infer_output_format(output)))
    if output:
        write_output_file(output, text.encode())
    else:
        sys.stdout.write(text)
