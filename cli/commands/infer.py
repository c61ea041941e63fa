"""The `infer` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from tvdeploy.archive import infer
from tvdeploy.archive.formats import OutputFormat, format_predictions

from .. import options


def run_infer(
    context: Context,
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT", help="Videos, feature files or directories.")
    ],
    queries: Annotated[
        list[str] | None, Option("--query", metavar="TEXT", help="A sentence to find.")
    ] = None,
    model: options.ModelOption = options.DEFAULT_MODEL,
    format: Annotated[
        OutputFormat | None,
        Option(help="By default a table, or what the output's extension names."),
    ] = None,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="The file to write. With jsonl, a repeated run resumes."),
    ] = None,
    clips: Annotated[
        Path | None, Option(metavar="DIR", help="Cut each segment into its own video file.")
    ] = None,
    min_score: options.MinScoreOption = None,
    top: options.TopOption = None,
    row_seconds: options.RowSecondsOption = None,
    engine: options.EngineOption = None,
    precision: options.PrecisionOption = None,
    device: options.DeviceOption = None,
    threads: options.ThreadsOption = None,
    cluster: options.ClusterOption = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Plot the timeline.")] = None,
    report: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write an HTML page with the video and its timeline."),
    ] = None,
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="Labels to include in the timeline.")
    ] = None,
    subset: options.SubsetOption = None,
    fps: options.FpsOption = None,
    label_field: options.LabelFieldOption = None,
) -> None:
    """Find the actions in videos, or the moments that a sentence describes."""
    result = infer(**options.get_keyword_arguments(context))
    if output is None and result.results:
        sys.stdout.write(format_predictions(result.results, format or "table"))
    options.exit_on_failures(len(result.failures), len(result.results))
