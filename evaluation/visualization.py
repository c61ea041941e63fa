"""Writes the plot and the HTML report that `infer` can produce for one video."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tvdeploy.data.annotations import Annotation, normalize_text
from tvdeploy.data.reading import read_labels
from tvdeploy.data.video_names import NameMatcher
from tvdeploy.runtime import Segment
from tvdeploy.runtime.dependencies import require_extra
from tvdeploy.runtime.errors import InputError, suggest_close_match
from tvdeploy.runtime.filesystem import StrPath, write_output_file
from tvdeploy.runtime.input_files import VIDEO_SUFFIXES, is_feature_file
from tvdeploy.runtime.model import InferenceOptions, Model

from .timeline import build_timeline

with require_extra("plot"):
    from .plot import IMAGE_FORMATS, render_plot
    from .report import render_report


@dataclass(frozen=True)
class VisualizationWriter:
    model: Model
    plot_path: Path | None
    report_path: Path | None
    truth: Sequence[Annotation]

    def __post_init__(self) -> None:
        if self.plot_path and self.plot_path.suffix.lower()[1:] not in IMAGE_FORMATS:
            raise InputError(
                f"{self.plot_path}: a plot's name must end in {', '.join(IMAGE_FORMATS)}"
            )

    def predict_segments(
        self, paths: Sequence[Path], queries: Sequence[str] | None, options: InferenceOptions
    ) -> list[Segment]:
        """Run the model as `Model.predict_segments` does, and write the files."""
        timeline = build_timeline(self.model, paths, queries, self.truth, options)
        if self.plot_path:
            image_format = self.plot_path.suffix.lower()[1:]
            write_output_file(self.plot_path, render_plot(timeline, image_format))
        if self.report_path:
            write_output_file(self.report_path, render_report(timeline, _find_video(paths[0])))
        return timeline.segments


def read_video_truth(
    video_name: str,
    path: StrPath,
    subset: str | None,
    fps: float | StrPath | None,
    label_field: str | None,
) -> list[Annotation]:
    videos, name = read_labels(path, subset, fps, label_field).videos, normalize_text(video_name)
    if not (match := NameMatcher(videos).find_match(name)):
        raise InputError(f"{path} does not list {name!r}.{suggest_close_match(name, videos)}")
    return videos[match].annotations


def _find_video(input_path: Path) -> Path | None:
    """Return the input if it is a video, or else a video with its name in its directory."""
    if not is_feature_file(input_path):
        return input_path
    return next(filter(Path.exists, map(input_path.with_suffix, VIDEO_SUFFIXES)), None)
