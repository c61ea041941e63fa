"""The size suite: unusual widths and lengths, and the costs of loading, training and export."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tvdeploy.data.synthetic_datasets import ROW_SECONDS
from tvdeploy.export import export
from tvdeploy.runtime import load
from tvdeploy.training import train

from . import workloads
from .baselines import BaselineFactory
from .standard_suite import time_localization
from .timing import Case, SuiteContext, time_candidates

ROW_COUNTS_BY_WIDTH = {96: (5, 40, 50_000), 500: (5, 1000), 768: (5, 1000), 4096: (5, 1000)}
logger = logging.getLogger(__name__)


def run_size_suite(context: SuiteContext) -> Iterator[Case]:
    for width, row_counts in ROW_COUNTS_BY_WIDTH.items():
        logger.info("training and exporting models of width %d", width)
        directory = context.temporary_directory / str(width)
        models = workloads.train_localization_models(directory, width, ["fp32", "int8"])
        factory = BaselineFactory(
            models["paper"], directory, workloads.generate_rows(400, width), None
        )
        baselines = factory.create_baselines(context.thread_count, includes_compiled=False)
        baselines = {name: baselines[name] for name in ("plain", "stock INT8")}
        width_context = replace(context, temporary_directory=directory)
        yield from time_localization(models, baselines, width, row_counts, width_context)
        yield _time_overheads(models["default"], width, context.thread_count, directory)


def _time_overheads(model_directory: Path, width: int, thread_count: int, directory: Path) -> Case:
    load_model = partial(load, model_directory, precision="fp32", threads=thread_count)
    calls: dict[str, Callable[[], object]] = {"load": load_model}
    for dtype in ("float16", "float32", "float64"):
        np.save(
            path := directory / f"{dtype}.npy", workloads.generate_rows(2500, width).astype(dtype)
        )
        calls[f"locate, 2,500 rows from a {dtype} file"] = partial(load_model().locate, path)
    data = directory / "features", directory / "clicks.csv", ROW_SECONDS
    for epochs in (1, 11):
        calls[f"train on 9,600 rows, {epochs} epochs"] = partial(
            train, *data, model=directory / "timed", epochs=epochs, overwrite=True
        )
    for precision in ("fp32", "int8"):
        calls[f"export, {precision}"] = partial(export, model_directory, precision=precision)
    return time_candidates(
        f"Overheads, default, width {width:,}", calls, [], 1, "calls", round_count=1
    )
