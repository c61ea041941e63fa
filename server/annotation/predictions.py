"""The model behind the page: its predictions, and where and how it is retrained."""

import threading
from pathlib import Path
from typing import Any

from tvdeploy.runtime import Segment, load
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.manifest import MANIFEST_FILE
from tvdeploy.runtime.model import Model
from tvdeploy.runtime.model_store import read_manifest


class Predictor:
    """`generation` counts the loaded models, and is 0 without one."""

    def __init__(self, directory: Path, label_path: Path) -> None:
        self._directory, self.generation = directory, 0
        self._model: Model | None = None
        self._segments: dict[tuple[Path, int], list[Segment]] = {}
        self._lock = threading.Lock()
        for candidate in (self.get_output_directory(label_path), directory):
            if (candidate / MANIFEST_FILE).exists() and read_manifest(candidate).exports:
                self.load_model(candidate)
                break

    def get_output_directory(self, label_path: Path) -> Path:
        """Return where retraining writes. A model that came from other labels is never replaced."""
        directory = self._directory.resolve()
        while (directory / MANIFEST_FILE).exists():
            if (data := read_manifest(directory).data) and Path(data.labels) == label_path:
                break
            directory = directory.with_name(f"{directory.name}-retrained")
        return directory

    def get_feature_options(self) -> dict[str, Any]:
        """Return the `train` arguments that extract features as for the loaded model."""
        if not (self._model and self._model.extractor):
            return {}
        backbone = self._model.extractor.backbone
        return {
            "row_seconds": self._model.row_seconds,
            "backbone": backbone.name,
            "roi": backbone.preprocessing.roi,
            "image_size": backbone.preprocessing.image_size,
        }

    def load_model(self, directory: Path) -> None:
        model = load(directory)
        if model.task.requires_queries or model.extractor is None:
            raise InputError(f"{directory}: annotate needs a localization model that reads videos")
        with self._lock:
            self._model, self._segments = model, {}
            self.generation += 1

    def predict_segments(self, path: Path) -> list[Segment]:
        key = path, path.stat().st_mtime_ns
        with self._lock:
            if self._model and key not in self._segments:
                self._segments[key] = self._model.locate(path)
            return self._segments.get(key, [])
