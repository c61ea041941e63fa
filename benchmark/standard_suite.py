"""The standard suite: both tasks and both recipes, beside their baselines."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch

from tvdeploy.graph.definition import GraphDefinition
from tvdeploy.graph.onnx_export import export_onnx_graph
from tvdeploy.runtime import load
from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner
from tvdeploy.runtime.loading import LoadOptions
from tvdeploy.runtime.localization.model import LocalizationModel
from tvdeploy.runtime.manifest import Precision

from . import workloads
from .baselines import BaselineFactory
from .exports import ROW_COUNTS, Baseline, LoadedExport, load_exports, time_exports
from .processes import CLI_SCRIPT, measure_cold_start, run_script
from .timing import Case, SuiteContext, Timing, time_candidates, use_torch_threads

LOCALIZATION_WIDTH = 2048
BASELINE_NAMES = ("eager", "torch.compile", "plain", "plain CUDA", "stock INT8", "OpenVINO")
IMPORT_BASELINE = "import numpy, onnxruntime, typer.core"
logger = logging.getLogger(__name__)


def run_quick_suite(context: SuiteContext) -> Iterator[Case]:
    yield from _run_suite(context, is_full=False)
    context.notes.append("--suite full adds torch.compile, fp16, one thread, and larger inputs.")


def run_full_suite(context: SuiteContext) -> Iterator[Case]:
    return _run_suite(context, is_full=True)


def time_localization(
    models: dict[str, Path],
    baselines: dict[str, Baseline],
    width: int,
    row_counts: Sequence[int],
    context: SuiteContext,
) -> Iterator[Case]:
    exports = _load_all_exports(models, context)
    for row_count in row_counts:
        rows = workloads.generate_rows(row_count, width)
        seed_count = _count_seeds(cast(LocalizationModel, exports["paper fp32"].model), rows)
        title = f"Localization, {row_count:,} x {width:,}, {seed_count:,} seeds"
        title += f", {context.thread_count} threads"
        yield time_exports(
            title, exports, baselines, BASELINE_NAMES, rows, None, context.temporary_directory
        )


def _run_suite(context: SuiteContext, is_full: bool) -> Iterator[Case]:
    precisions: list[Precision] = ["fp32", "fp16", "int8"] if is_full else ["fp32", "int8"]
    thread_counts = dict.fromkeys([context.thread_count, *[1] * is_full])
    for time_task in (_time_localization_task, _time_grounding_task):
        directory = context.temporary_directory / time_task.__name__
        contexts = [SuiteContext(count, directory, context.notes) for count in thread_counts]
        yield from time_task(contexts, precisions, is_full)
    context.notes.append("The suite's models are trained briefly on synthetic data.")


def _load_all_exports(models: dict[str, Path], context: SuiteContext) -> dict[str, LoadedExport]:
    exports: dict[str, LoadedExport] = {}
    for recipe_name, directory in models.items():
        exports |= load_exports(directory, context.thread_count, context.notes, recipe_name)
    return exports


def _count_seeds(model: LocalizationModel, rows: FloatArray) -> int:
    counts = []
    replace(model, on_heatmap=lambda _, __, seed_rows: counts.append(len(seed_rows))).locate(rows)
    return sum(counts)


def _time_localization_task(
    contexts: list[SuiteContext], precisions: list[Precision], is_full: bool
) -> Iterator[Case]:
    logger.info("training and exporting the localization models")
    directory, width = contexts[0].temporary_directory, LOCALIZATION_WIDTH
    models = workloads.train_localization_models(directory, width, precisions)
    factory = BaselineFactory(models["paper"], directory, workloads.generate_rows(400, width), None)
    for context in contexts:
        baselines = factory.create_baselines(context.thread_count, includes_compiled=is_full)
        with use_torch_threads(context.thread_count):
            yield from time_localization(models, baselines, width, ROW_COUNTS, context)
    yield _time_matrix_product(contexts[0].thread_count)
    yield _time_cli_process(models, workloads.generate_rows(72, width), [], directory)
    if is_full:
        yield from _time_scaling(models["default"], contexts[0].thread_count, directory)


def _time_grounding_task(
    contexts: list[SuiteContext], precisions: list[Precision], is_full: bool
) -> Iterator[Case]:
    logger.info("training and exporting the grounding models")
    directory, width, queries = (
        contexts[0].temporary_directory,
        workloads.GROUNDING_WIDTH,
        workloads.QUERIES,
    )
    models = workloads.train_grounding_models(directory, precisions)
    typical_rows = workloads.generate_rows(240, width)
    factory = BaselineFactory(models["paper"], directory, typical_rows, queries[:4])
    for context in contexts:
        exports = _load_all_exports(models, context)
        baselines = factory.create_baselines(context.thread_count, includes_compiled=is_full)
        for row_count in (30, 240, 2500) if is_full else (240,):
            title = f"Grounding, {row_count:,} x {width}, one query, {context.thread_count} threads"
            rows, names = workloads.generate_rows(row_count, width), (*BASELINE_NAMES, "paper fp32")
            with use_torch_threads(context.thread_count):
                yield time_exports(title, exports, baselines, names, rows, queries[:1], directory)
    model = load(models["default"], "onnx", "fp32", threads=contexts[0].thread_count)
    calls: dict[str, Callable[[], object]] = {
        "32 calls": lambda: [model.ground(typical_rows, [query]) for query in queries],
        "one call": partial(model.ground, typical_rows, queries),
    }
    title = "Grounding, default fp32, 32 queries on one video"
    yield time_candidates(title, calls, ["32 calls"], len(queries), "queries")
    short_rows, hour_rows = (workloads.generate_rows(count, width) for count in (30, 3600))
    calls = {
        "one query on 30 rows": partial(model.ground, short_rows, queries[:1]),
        "one query on 3,600 rows": partial(model.ground, hour_rows, queries[:1]),
        "32 queries on 3,600 rows": partial(model.ground, hour_rows, queries),
    }
    title = "Grounding, default fp32, an hour at a row per second"
    yield time_candidates(title, calls, ["one query on 30 rows"], 1, "calls")
    yield _time_cli_process(models, typical_rows, ["--query", queries[0]], directory)


def _time_matrix_product(thread_count: int) -> Case:
    """Measure the peak throughput of ONNX Runtime's kernels, on one large product."""
    row_count, width = 2048, 1024
    layer = torch.nn.Linear(width, width, bias=False).requires_grad_(False)
    graph = GraphDefinition(lambda rows: (layer(rows),), {"inputs": ("rows", width)}, ("outputs",))
    runner = create_onnx_runner(
        export_onnx_graph(layer, graph).SerializeToString(), threads=thread_count
    )
    calls = {"fp32": partial(runner.run, {"inputs": np.ones((row_count, width), np.float32)})}
    title = f"Matrix product, {thread_count} threads"
    return time_candidates(title, calls, [], 2 * row_count * width**2 / 1e9, "GFLOP")


def _time_cli_process(
    models: dict[str, Path], rows: FloatArray, extra_arguments: list[str], directory: Path
) -> Case:
    np.save(path := directory / "short.npy", rows)
    calls = {IMPORT_BASELINE: partial(run_script, IMPORT_BASELINE)}
    for recipe_name, model_directory in models.items():
        arguments = [
            "infer",
            path,
            "--model",
            model_directory,
            "--precision",
            "fp32",
            *extra_arguments,
        ]
        calls[f"infer, {recipe_name}"] = partial(run_script, CLI_SCRIPT, *arguments)
    title = f"A whole process, {len(rows)} x {rows.shape[1]:,}"
    return time_candidates(title, calls, [IMPORT_BASELINE], 1, "runs")


def _time_scaling(model_directory: Path, thread_count: int, directory: Path) -> Iterator[Case]:
    load_options = LoadOptions(model_directory, "onnx", "fp32", threads=thread_count)
    model, rows = load_options.load_model(), workloads.generate_rows(5000, LOCALIZATION_WIDTH)
    calls = {
        f"{len(features):,} rows": partial(model.locate, features)
        for features in (rows, np.tile(rows, (10, 1)))
    }
    title = "Ten times the rows and seeds, default fp32"
    yield time_candidates(title, calls, ["50,000 rows"], 1, "calls")

    commands = {}
    for file_count in (100, 1000):
        (input_directory := directory / str(file_count)).mkdir()
        for index in range(file_count):
            np.save(input_directory / f"{index}.npy", rows[index : index + 72])
        arguments = [input_directory, "--model", model_directory, "--precision", "fp32"]
        commands[f"{file_count:,} files"] = partial(
            run_script, CLI_SCRIPT, "infer", *arguments, "--threads", thread_count
        )
    title = "Ten times the files, whole process"
    yield time_candidates(title, commands, ["1,000 files"], 1, "runs", round_count=3)

    path, shape = directory / "long.npy", (1_000_000, LOCALIZATION_WIDTH)
    np.lib.format.open_memmap(path, "w+", np.float16, shape).reshape(-1, *rows.shape)[:] = rows
    duration_ms, peak_mb = measure_cold_start(load_options, path, None, 1.0)
    timing = Timing("default fp32", duration_ms, duration_ms, 1e9 / duration_ms, peak_mb=peak_mb)
    yield Case("A million rows from a 4 GB float16 file, one run", "rows", [timing])
