"""The `bench` command."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from tvdeploy.runtime.manifest import MANIFEST_FILE

from .. import options


def run_bench(
    model: Annotated[
        Path | None, Option(metavar="DIR", help="Time this model's exports; ./model if it exists.")
    ] = None,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="Time from this video to segments.")
    ] = None,
    suite: Annotated[
        Literal["quick", "full", "sizes", "video"] | None, Option(help="Time a standard suite.")
    ] = None,
    threads: Annotated[
        int | None,
        Option(metavar="N", help="CPU threads; all by default, or 2 in the feature suites."),
    ] = None,
    format: options.TableOrJsonOption = "table",
) -> None:
    """Time a model's exports or, without a model, a standard suite beside its baselines."""
    from tvdeploy.benchmark import bench

    from ..formatting import format_benchmark

    if model is None and (options.DEFAULT_MODEL / MANIFEST_FILE).exists():
        model = options.DEFAULT_MODEL
    benchmark = bench(None if suite else model, suite or "quick", threads, video=video)
    sys.stdout.write(format_benchmark(benchmark, as_json=format == "json"))
