"""The task-independent part of a loaded model: its runners, options and inputs."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from .backends.runner import Runners, map_on_threads
from .devices import CPU, Device, get_cpu_count
from .errors import InputError, Parameter
from .feature_files import CONVERSION_ADVICE, open_feature_files
from .feature_source import check_feature_source, find_feature_directory
from .feature_statistics import FeatureStatistics
from .features import Features, JoinedFeatures, ResampledFeatures, check_width, validate_features
from .file_objects import is_file_object, open_file_object
from .input_files import FEATURE_SUFFIXES
from .limits import MAX_RESAMPLING_FACTOR
from .model_files import ModelFiles
from .segments import Segment
from .tasks import BatchLimits, TaskConfig

if TYPE_CHECKING:
    from .localization.stream import Stream
    from .video.extraction import FeatureExtractor

ROW_SECONDS_TOLERANCE = 0.01  # Relative. Rows that differ from training's by more are resampled.


@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    """Per-call options. None selects the model's default."""

    min_score: float | None = None
    top: int | None = None
    row_seconds: float | None = None


DEFAULT_OPTIONS = InferenceOptions()
MAX_BATCH_SIZE = 64
type Request = tuple[Any, Sequence[str] | None, InferenceOptions]  # As for `predict_segments`.


def map_requests[Result](
    function: Callable[..., Result], requests: Sequence[Request], thread_count: int
) -> list[Result | InputError]:
    def run_request(request: Request) -> Result | InputError:
        try:
            return function(*request)
        except InputError as error:
            return InputError(*error.args)

    return map_on_threads(run_request, requests, min(thread_count, len(requests)))


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A thread-safe model, as `load` returns it. There is a subclass per task.

    In each method, `features` is an array of shape (row_count, width), the path of a feature file
    or of a video, a binary file object of either, or a list of feature files that are joined along
    the width.
    """

    task: TaskConfig
    runners: Runners
    width: int
    row_seconds: float | None
    batch_limits: BatchLimits = BatchLimits()  # noqa: RUF009
    extractor: FeatureExtractor | None = None
    statistics: FeatureStatistics | None = None
    export_name: str = ""
    device: Device = CPU
    reload: Callable[[], Model] | None = None  # Loads the same export in another process.

    def __reduce__(self) -> tuple[Callable[[], Model], tuple[()]]:
        if self.reload is None:
            raise TypeError("only a model that `load` returned can be pickled")
        return self.reload, ()

    @classmethod
    def create(cls, trained_files: ModelFiles, **fields: Any) -> Self:
        """Construct a model, reading any task-specific fields from the trained artifact."""
        return cls(**fields)

    @property
    def description(self) -> str:
        return f"{self.export_name} on {self.device}"

    @property
    @abstractmethod
    def default_min_score(self) -> float | None:
        """The default score threshold, or None for a task that ranks without one."""

    @abstractmethod
    def predict_segments(
        self,
        features: Any,
        queries: Sequence[str] | None,
        options: InferenceOptions = DEFAULT_OPTIONS,
    ) -> list[Segment]:
        """Run either task, and return one list: the actions, or each distinct query's moments."""

    @abstractmethod
    def check_queries(self, queries: Sequence[str] | None) -> None:
        """Raise `InputError` if `queries` does not suit the task."""

    def disable_thresholds(self) -> Self:
        """Return a copy that runs every graph for any input, for verification and calibration."""
        return self

    def locate(
        self,
        features: Any,
        *,
        min_score: float | None = None,
        top: int | None = None,
        row_seconds: float | None = None,
    ) -> list[Segment]:
        """Find the actions in a video, with a localization model.

        Args:
            features: An array, a feature file, a list of feature files, a video or a file object.
            min_score: The lowest score to return. The default is the model's.
            top: The maximum number of segments to return.
            row_seconds: The duration of one row, if it differs from that in training.

        Returns:
            The segments, by descending score.

        Raises:
            InputError: An argument is invalid, or this is a grounding model.
        """
        options = InferenceOptions(min_score=min_score, top=top, row_seconds=row_seconds)
        return self.predict_segments(features, None, options)

    def locate_batch(
        self,
        inputs: Iterable[Any],
        *,
        min_score: float | None = None,
        top: int | None = None,
        row_seconds: float | None = None,
    ) -> list[list[Segment]]:
        """Return the result of `locate` for each of `inputs`, which are batched.

        Raises:
            InputError: An input is invalid. The message starts with its index.
        """
        if isinstance(inputs, str | os.PathLike) or is_file_object(inputs):
            raise InputError("inputs must be a list; for one input, call locate()")
        options = InferenceOptions(min_score=min_score, top=top, row_seconds=row_seconds)
        self.check_queries(None)
        self.resolve_row_seconds(options)
        results: list[list[Segment]] = []
        for batch in batched(inputs, MAX_BATCH_SIZE, strict=False):
            for outcome in self.predict_batch(
                [(value, None, options) for value in batch], get_cpu_count()
            ):
                if isinstance(outcome, InputError):
                    raise outcome.add_context(f"input {len(results)}")
                results.append(outcome)
        return results

    def predict_batch(
        self, requests: Sequence[Request], thread_count: int = 1
    ) -> list[list[Segment] | InputError]:
        """Return each request's segments, or its error. An invalid one affects no other."""
        return map_requests(self.predict_segments, requests, thread_count)

    def stream(self, *, min_score: float | None = None, row_seconds: float | None = None) -> Stream:
        """Start a live stream, whose segments equal those of `locate`.

        Args:
            min_score: The lowest score to return. The default is the model's.
            row_seconds: The duration of one row, if it differs from that in training.

        Raises:
            InputError: An argument is invalid, or this is a grounding model.
        """
        raise InputError("this is a grounding model; a live stream needs a localization model")

    def ground(
        self,
        features: Any,
        queries: Sequence[str],
        *,
        min_score: float | None = None,
        top: int | None = None,
        row_seconds: float | None = None,
    ) -> list[list[Segment]]:
        """Find the moments that each query describes, with a grounding model.

        Args:
            features: An array, a feature file, a list of feature files, or a video.
            queries: The sentences. The video is encoded once for all of them.
            min_score: The lowest score to return.
            top: The maximum number of moments per query. The default is 5.
            row_seconds: The duration of one row, if it differs from that in training.

        Returns:
            For each query, its moments by descending score.

        Raises:
            InputError: An argument is invalid, or this is a localization model.
        """
        raise self._create_task_error()

    def close(self) -> None:
        """Release the CPU and GPU memory now, rather than at garbage collection."""
        for runner in self.runners.values():
            runner.close()
        if self.extractor:
            self.extractor.runner.close()

    def resolve_row_seconds(self, options: InferenceOptions) -> float:
        """Validate `options`, and return the duration of one row in seconds."""
        check_min_score_and_top(options.min_score, options.top)
        row_seconds = self.row_seconds if options.row_seconds is None else options.row_seconds
        if row_seconds is None:
            raise InputError(
                "this model was trained with a per-video row duration; pass ",
                Parameter("row_seconds"),
            )
        if not 0 < row_seconds < math.inf:
            raise InputError(
                Parameter("row_seconds"), f" must be a positive number, not {row_seconds}"
            )
        return row_seconds

    def get_network_row_seconds(self, row_seconds: float) -> float:
        """Return the duration of the network's rows, for input rows of `row_seconds`."""
        if self.row_seconds is None or math.isclose(
            self.row_seconds, row_seconds, rel_tol=ROW_SECONDS_TOLERANCE
        ):
            return row_seconds
        if not 1 / MAX_RESAMPLING_FACTOR <= self.row_seconds / row_seconds <= MAX_RESAMPLING_FACTOR:
            raise InputError(
                Parameter("row_seconds", row_seconds),
                f" is over {MAX_RESAMPLING_FACTOR} times as long or short as the "
                f"{self.row_seconds:g} s of training",
            )
        return self.row_seconds

    @contextmanager
    def open_features(self, features: Any, row_seconds: float) -> Iterator[Features]:
        """Yield any input as validated rows of the network's duration. Errors name its files."""
        if is_file_object(features):
            with (
                open_file_object(features) as opened,
                self.open_features(opened, row_seconds) as rows,
            ):
                yield rows
            return
        paths, network_row_seconds = _get_paths(features), self.get_network_row_seconds(row_seconds)
        if video_path := self._get_video_path(features):
            assert self.extractor
            yield self.extractor.extract_features(video_path, network_row_seconds)
            return
        if paths:
            if len(paths) == 1:
                backbone = self.extractor.backbone if self.extractor else None
                check_feature_source(find_feature_directory(paths[0]), backbone, row_seconds)
            features = open_feature_files(paths)
        elif not isinstance(features, JoinedFeatures | ResampledFeatures):
            features = validate_features(features)
        try:
            check_width(features, self.width)
            if self.statistics:
                self.statistics.check_features(features)
            stride = network_row_seconds / row_seconds
            yield features if stride == 1 else ResampledFeatures(features, stride)
        except InputError as error:
            if not paths:
                raise
            raise error.add_context(" and ".join(map(str, paths))) from None

    def _get_video_path(self, features: Any) -> Path | None:
        """Return the path if `features` names a video, and raise if it cannot be read."""
        paths = _get_paths(features)
        if len(paths) != 1 or paths[0].suffix.lower() in (*FEATURE_SUFFIXES, *CONVERSION_ADVICE):
            return None
        if not paths[0].exists():
            raise InputError(f"{paths[0]}: no such file")
        if self.extractor is None:
            raise InputError(
                f"{paths[0]}: this model was trained on feature files and has no backbone; "
                "pass an .npy from the same extractor"
            )
        return paths[0]

    @abstractmethod
    def _create_task_error(self) -> InputError:
        """Return the error for a call that belongs to the other task."""


def check_min_score_and_top(min_score: float | None, top: int | None, max_score: float = 1) -> None:
    if min_score is not None and not 0 <= min_score <= max_score:
        raise InputError(
            Parameter("min_score"), f" must be from 0 to {max_score:g}, not {min_score:g}"
        )
    if top is not None and top < 1:
        raise InputError(Parameter("top"), f" must be 1 or more, not {top}")


def _get_paths(features: Any) -> list[Path]:
    values = features if isinstance(features, tuple | list) else [features]
    return [Path(value) for value in values if isinstance(value, str | os.PathLike)]
