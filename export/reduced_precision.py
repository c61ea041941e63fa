"""The fp16 and int8 exports, derived from the fp32 graphs within an accuracy budget.

The network's precision is reduced first, and checked from features. The backbone's is reduced
next, and checked from frames together with the reduced network, so the budget bounds both.
"""

import logging
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from tvdeploy.calibration.search import PrecisionSearch, reduce_precision
from tvdeploy.data.samples import Dataset
from tvdeploy.evaluation.scoring import predict_dataset
from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner, load_onnx_runner
from tvdeploy.runtime.backends.runner import Runners
from tvdeploy.runtime.errors import AccuracyError
from tvdeploy.runtime.manifest import Comparison, ExportReport, PrecisionReport
from tvdeploy.runtime.model import DEFAULT_OPTIONS, Model
from tvdeploy.runtime.model_files import ModelFiles
from tvdeploy.runtime.model_store import describe_artifact
from tvdeploy.runtime.reference_outputs import (
    SAMPLES_FILE,
    read_sample_inputs,
    write_reference_outputs,
)
from tvdeploy.runtime.tasks import BatchLimits
from tvdeploy.runtime.video.config import BACKBONE

from . import workloads
from .calibration_data import Example
from .options import ExportOptions
from .workloads import DecodedVideo, Metric, select_all_candidates

# Small, because calibration keeps every intermediate tensor of a call in memory.
CALIBRATION_BATCH_LIMITS = BatchLimits(rows=2048, seeds=32, queries=4)
CALIBRATION_ROW_COUNT = 30_000
CALIBRATION_QUERY_COUNT = 256
CALIBRATION_FRAME_COUNT = 64
TIMED_FRAME_COUNT = 8
TIMING_REPEAT_COUNT = 7
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Stage:
    """The graphs to convert, and how to calibrate, score and time a model that uses them."""

    graph_names: Sequence[str]
    create_model: Callable[[Runners], Model]
    calibrate: Callable[[Runners], object]
    metric: Metric
    run_timed_input: Callable[[Model], object]


@dataclass(frozen=True)
class PrecisionJob:
    fp32_model: Model
    fp32_files: ModelFiles
    trained_files: ModelFiles  # Provides a backbone that stays in fp32.
    options: ExportOptions
    output_directory: Path

    def write_graphs(self, examples: list[Example], validation_set: Dataset | None) -> ExportReport:
        """Write the graphs and their reference outputs.

        Raises:
            AccuracyError: The network cannot meet the budget. A backbone that cannot stays in fp32.
        """
        stage = self._plan_network(examples, validation_set)
        try:
            network_report, model = self._convert_graphs(stage)
        except AccuracyError as error:
            raise AccuracyError(*error.args, "; the model is unchanged") from None
        backbone_report = backbone_fp32_reason = None
        if model.extractor:
            try:
                stage = self._plan_backbone(model, examples, validation_set)
                backbone_report, _ = self._convert_graphs(stage)
            except AccuracyError as error:
                backbone_fp32_reason = str(error)
                logger.warning("the backbone stays in fp32: %s", error)

        files = self._get_output_files()
        inputs = read_sample_inputs(self.fp32_files.verify_path(SAMPLES_FILE))
        runners = {name: create_onnx_runner(files.read_bytes(f"{name}.onnx")) for name in inputs}
        write_reference_outputs(self.output_directory / SAMPLES_FILE, runners, inputs)
        return ExportReport(
            network=network_report,
            backbone=backbone_report,
            backbone_fp32_reason=backbone_fp32_reason,
        )

    def _plan_network(self, examples: list[Example], validation_set: Dataset | None) -> _Stage:
        fp32_model = self.fp32_model

        def calibrate(runners: Runners) -> None:
            model = replace(fp32_model, runners=runners, batch_limits=CALIBRATION_BATCH_LIMITS)
            workloads.predict_examples(
                model, examples, CALIBRATION_ROW_COUNT, CALIBRATION_QUERY_COUNT
            )
            workloads.predict_examples(model.disable_thresholds(), examples[:1])

        metric = validation_set and workloads.create_label_metric(
            fp32_model,
            validation_set.labels,
            partial(predict_dataset, dataset=validation_set),
            self.options.max_drop,
        )
        predict_examples = partial(workloads.predict_examples, examples=examples)
        rows = examples[0].read_rows(workloads.MAX_EXAMPLE_ROWS)
        queries = examples[0].queries and examples[0].queries[:1]
        return _Stage(
            fp32_model.task.graph_names,
            lambda runners: replace(fp32_model, runners=runners),
            calibrate,
            metric or workloads.create_agreement_metric(fp32_model, predict_examples),
            lambda model: model.predict_segments(rows, queries, select_all_candidates(model)),
        )

    def _plan_backbone(
        self, reduced_model: Model, examples: list[Example], validation_set: Dataset | None
    ) -> _Stage:
        extractor = reduced_model.extractor
        assert extractor
        if not extractor.backbone.preprocessing.supports_gpu:
            raise AccuracyError("a format 1 backbone is used as it was written")
        videos = workloads.decode_examples(reduced_model, examples)
        if not videos:
            raise AccuracyError(
                "it is checked on the training videos, which have moved or changed; run "
                f"`tvdeploy features VIDEOS --output {examples[0].paths[0].parent}` to record them"
            )
        logger.info("checking the backbone in %s, on decoded frames", self.options.precision)
        images = [image for video in videos for image in video.images]
        images = images[:: len(images) // CALIBRATION_FRAME_COUNT + 1]

        def calibrate(runners: Runners) -> None:
            for image in images:
                runners[BACKBONE].run({"frames": image.pixels[np.newaxis]})

        timed_video = replace(videos[0], images=videos[0].images[:TIMED_FRAME_COUNT])
        return _Stage(
            [BACKBONE],
            lambda runners: replace(
                reduced_model, extractor=replace(extractor, runner=runners[BACKBONE])
            ),
            calibrate,
            self._create_video_metric(videos, validation_set),
            partial(
                workloads.predict_videos,
                videos=[timed_video],
                options=select_all_candidates(reduced_model),
            ),
        )

    def _create_video_metric(
        self, videos: list[DecodedVideo], validation_set: Dataset | None
    ) -> Metric:
        model, predict_videos = self.fp32_model, workloads.predict_videos
        if validation_set:
            labels, labeled_videos = workloads.decode_validation_set(model, validation_set)
            predict = partial(predict_videos, videos=labeled_videos, options=DEFAULT_OPTIONS)
            max_drop = self.options.max_drop
            if labels.annotations and (
                metric := workloads.create_label_metric(model, labels, predict, max_drop)
            ):
                return metric
        predict = partial(predict_videos, videos=videos, options=select_all_candidates(model))
        return workloads.create_agreement_metric(model, predict)

    def _convert_graphs(self, stage: _Stage) -> tuple[PrecisionReport, Model]:
        """Write the stage's graphs, and return its report and the CPU model that runs them."""
        options = self.options
        precision = options.precision
        method = (options.calibration or "minmax") if precision == "int8" else "minmax"
        sources = {name: self.fp32_files.read_bytes(f"{name}.onnx") for name in stage.graph_names}
        search = PrecisionSearch(
            precision=precision,
            method=method,
            calibrate=stage.calibrate,
            compute_score=lambda runners: stage.metric.compute_score(stage.create_model(runners)),
            fp32_score=stage.metric.fp32_score,
            max_drop=options.max_drop,
            is_coarse=BACKBONE in sources,
        )
        graphs = {name: onnx.load_from_string(source) for name, source in sources.items()}
        result = reduce_precision(graphs, search)
        for suffix, variant in result.variants.items():
            for name, graph in variant.items():
                (self.output_directory / f"{name}{suffix}").write_bytes(graph.SerializeToString())
        files = self._get_output_files()
        model = stage.create_model({name: load_onnx_runner(files, name) for name in sources})
        report = PrecisionReport(
            metric_name=stage.metric.name,
            accuracy=_create_comparison(search.fp32_score, result.score),
            cpu_latency_ms=_measure_latencies(stage.run_timed_input, self.fp32_model, model),
            size_mb=_create_comparison(
                sum(map(len, sources.values())) / 1e6,
                sum(graph.ByteSize() for graph in result.variants[".onnx"].values()) / 1e6,
            ),
            reduced_mac_fraction=round(result.reduced_mac_fraction, 4),
            fp32_layers=tuple(result.fp32_layers),
            calibration=method,
            max_drop=min(options.max_drop, 100),  # JSON cannot store infinity.
        )
        return report, model

    def _get_output_files(self) -> ModelFiles:
        artifact = describe_artifact(self.output_directory)
        return (
            ModelFiles.from_artifacts(self.output_directory.parent, artifact) | self.trained_files
        )


def _create_comparison(fp32: float, reduced: float) -> Comparison:
    return Comparison(fp32=round(fp32, 2), reduced=round(reduced, 2))


def _measure_latencies(run_input: Callable[[Model], object], *models: Model) -> Comparison:
    """Return the median latency of an fp32 and a reduced model, from interleaved calls."""
    samples: list[list[float]] = [[] for _ in models]
    for _ in range(TIMING_REPEAT_COUNT):
        for model, durations in zip(models, samples, strict=True):
            start_time = time.perf_counter()
            run_input(model)
            durations.append(time.perf_counter() - start_time)
    return _create_comparison(*(1000 * statistics.median(durations) for durations in samples))
