"""Runs a model on many files and directories."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

from tvdeploy.runtime import Segment
from tvdeploy.runtime.errors import InputError, Parameter
from tvdeploy.runtime.filesystem import OneOrMorePaths, StrPath, write_output_file
from tvdeploy.runtime.input_files import is_feature_file
from tvdeploy.runtime.loading import LoadOptions
from tvdeploy.runtime.manifest import Engine, Manifest, Precision
from tvdeploy.runtime.migration import describe_artifact_as_format_1
from tvdeploy.runtime.model import InferenceOptions, Model
from tvdeploy.runtime.model_store import read_manifest
from tvdeploy.runtime.progress import track_progress
from tvdeploy.runtime.records import compute_digest

from .executor import Failure, divide_threads, map_tasks
from .formats import OutputFormat, format_predictions, infer_output_format
from .inputs import VideoInput, group_modalities
from .jsonl_writer import ResumableJsonlWriter
from .options import BatchOptions, VisualizationOptions
from .output_paths import check_output_paths

type PredictSegments = Callable[
    [Sequence[Path], Sequence[str] | None, InferenceOptions], list[Segment]
]
logger = logging.getLogger(__name__)
_worker_model_lock = threading.Lock()


@dataclass
class InferenceResult:
    results: dict[str, list[Segment]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # Video name to error message.

    def add_failure(self, video_name: str, error: InputError) -> None:
        logger.error("%s", error)
        self.failures[video_name] = str(error)


def infer(
    inputs: OneOrMorePaths,
    queries: Sequence[str] | None = None,
    *,
    model: StrPath = "model",
    output: StrPath | None = None,
    format: OutputFormat | None = None,
    clips: StrPath | None = None,
    min_score: float | None = None,
    top: int | None = None,
    row_seconds: float | StrPath | None = None,
    engine: Engine | None = None,
    precision: Precision | None = None,
    device: str | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    plot: StrPath | None = None,
    report: StrPath | None = None,
    truth: StrPath | None = None,
    subset: str | None = None,
    fps: float | StrPath | None = None,
    label_field: str | None = None,
) -> InferenceResult:
    """Run a model on each input. An invalid file is logged, and does not stop the others.

    Args:
        inputs: Videos, feature files, or directories of them.
        queries: The sentences to find, for a grounding model.
        model: The model directory.
        output: The file to write. With the `jsonl` format, a repeated call resumes.
        format: The output's format. The default is the one that its extension names.
        clips: A directory in which to write each segment of a video as a silent .mp4 file.
        min_score: The lowest score to keep.
        top: The maximum number of segments per video, or per query.
        row_seconds: The duration of one row, or a JSON file of it by video.
        engine: As for `load`.
        precision: As for `load`.
        device: As for `load`.
        threads: The total number of CPU threads.
        cluster: The address of a Dask scheduler to run on.
        plot: An image file to plot one video's timeline to.
        report: An HTML file to write, with one video and its timeline.
        truth: A label file to include in `plot` and `report`.
        subset: The subset of `truth` to use.
        fps: The frame rate of `truth` if it is in frames, or a JSON file of it by video.
        label_field: The column, tier or attribute of `truth` that has the labels.

    Returns:
        The segments of each valid input, and an error message for each other one.

    Raises:
        TvdeployError: An argument is invalid, or the model cannot be loaded.
    """
    options = BatchOptions(
        queries=queries,
        load_options=LoadOptions(Path(model), engine, precision, device, threads),
        selection=InferenceOptions(min_score=min_score, top=top),
        row_seconds=row_seconds,
        output=output,
        output_format=format or infer_output_format(output),
        clip_directory=Path(clips) if clips else None,
        cluster=None if plot or report else cluster,
        visualization=VisualizationOptions(
            plot=plot, report=report, truth=truth, subset=subset, fps=fps, label_field=label_field
        ),
    )
    return _run_batch(inputs, options)


def _run_batch(inputs: OneOrMorePaths, options: BatchOptions) -> InferenceResult:
    manifest, result = read_manifest(options.load_options.model), InferenceResult()
    paths_by_name = group_modalities(inputs, manifest)
    _check_outputs(paths_by_name, options)
    worker_count, thread_count = divide_threads(len(paths_by_name), options.load_options.threads)
    model = replace(options.load_options, threads=thread_count).load_model()
    logger.info("using %s", model.description)
    videos = _resolve_inputs(paths_by_name, options, result)
    first_name, first_video = next(iter(videos.items()))
    model.resolve_row_seconds(replace(options.selection, row_seconds=first_video.row_seconds))
    model.check_queries(options.queries)

    run_digest, writer = _compute_run_digest(manifest, model, options), None
    predict = _create_predictor(model, first_name, run_digest, options)
    if options.output and options.output_format == "jsonl":
        fingerprints = {name: video.compute_fingerprint() for name, video in videos.items()}
        writer = ResumableJsonlWriter(Path(options.output), run_digest, fingerprints)
    completed = writer.completed if writer else {}
    has_side_outputs = options.visualization.is_enabled or options.clip_directory
    pending = [name for name in videos if name not in completed or has_side_outputs]
    if skipped_count := len(videos) - len(pending):
        logger.info("%d of %d files are already in %s", skipped_count, len(videos), options.output)
    process_video = partial(_process_video, predict, options.queries, options.selection)
    tasks = [videos[name] for name in pending]
    outcomes = map_tasks(process_video, tasks, worker_count, options.cluster)
    for name, outcome in zip(pending, track_progress(outcomes, "file", len(pending)), strict=True):
        if isinstance(outcome, Failure):
            result.add_failure(name, outcome.error)
            continue
        if options.clip_directory:
            from .clips import write_clips

            write_clips(videos[name].paths[0], name, outcome, options.clip_directory)
        if writer and name not in completed:
            writer.append_video(name, outcome)
        completed[name] = outcome
    result.results = {name: completed[name] for name in videos if name in completed}
    if options.output and not writer and result.results:
        content = format_predictions(result.results, options.output_format)
        write_output_file(Path(options.output), content.encode())
    return result


def _check_outputs(paths_by_name: dict[str, tuple[Path, ...]], options: BatchOptions) -> None:
    visualization = options.visualization
    if len(paths_by_name) > 1 and (options.output_format == "vtt" or visualization.is_enabled):
        raise InputError(
            *("subtitles, ", Parameter("plot"), " and ", Parameter("report")),
            " are each for one video; pass one input",
        )
    for path in chain(*paths_by_name.values()) if options.clip_directory else ():
        if is_feature_file(path):
            raise InputError(Parameter("clips"), f" needs videos, but {path} contains features")
    check_output_paths(
        [options.output, visualization.plot, visualization.report],
        [*chain(*paths_by_name.values()), visualization.truth],
        options.load_options.model,
        options.output if options.output_format == "jsonl" else None,
    )


def _resolve_inputs(
    paths_by_name: dict[str, tuple[Path, ...]], options: BatchOptions, result: InferenceResult
) -> dict[str, VideoInput]:
    """Look up each video's row duration. A video without one is a failure, unless all are."""
    if options.cluster:  # Workers have other working directories.
        paths_by_name = {
            name: tuple(map(Path.resolve, paths)) for name, paths in paths_by_name.items()
        }
    if options.row_seconds is None:
        return {name: VideoInput(paths, None) for name, paths in paths_by_name.items()}
    from tvdeploy.data.per_video import parse_per_video_value

    get_row_seconds, videos, errors = (
        parse_per_video_value(options.row_seconds, "row_seconds"),
        {},
        {},
    )
    for name, paths in paths_by_name.items():
        try:
            videos[name] = VideoInput(paths, get_row_seconds(name))
        except InputError as error:
            errors[name] = error
    for name, lookup_error in errors.items():
        if not videos:
            raise lookup_error
        result.add_failure(name, lookup_error)
    return videos


def _compute_run_digest(manifest: Manifest, model: Model, options: BatchOptions) -> str:
    """Identify everything but the input that determines the predictions."""
    graphs = [
        export.artifact.files for export in manifest.exports if export.name == model.export_name
    ]
    selection = {"min_score": options.selection.min_score, "top": options.selection.top}
    trained = describe_artifact_as_format_1(manifest.trained.directory, manifest.trained.files)
    return compute_digest([trained, graphs, model.description, options.queries, selection])[:12]


def _create_predictor(
    model: Model, first_name: str, run_digest: str, options: BatchOptions
) -> PredictSegments:
    settings = options.visualization
    if settings.is_enabled:
        from tvdeploy.evaluation.visualization import VisualizationWriter, read_video_truth

        truth = settings.truth and read_video_truth(
            first_name, settings.truth, settings.subset, settings.fps, settings.label_field
        )
        plot, report = (Path(path) if path else None for path in (settings.plot, settings.report))
        return VisualizationWriter(model, plot, report, truth or ()).predict_segments
    if options.cluster:
        model_directory = options.load_options.model.resolve()
        load_options = replace(options.load_options, model=model_directory, threads=1)
        return partial(_predict_on_worker, load_options, run_digest)
    return model.predict_segments


def _process_video(
    predict: PredictSegments,
    queries: Sequence[str] | None,
    selection: InferenceOptions,
    video: VideoInput,
) -> list[Segment]:
    return predict(video.paths, queries, replace(selection, row_seconds=video.row_seconds))


@lru_cache(maxsize=2)
def _load_worker_model(load_options: LoadOptions, run_digest: str) -> Model:
    """`run_digest` is part of the cache key, so that a retrained model is loaded again."""
    return load_options.load_model()


def _predict_on_worker(
    load_options: LoadOptions,
    run_digest: str,
    paths: Sequence[Path],
    queries: Sequence[str] | None,
    options: InferenceOptions,
) -> list[Segment]:
    with _worker_model_lock:
        model = _load_worker_model(load_options, run_digest)
    return model.predict_segments(paths, queries, options)
