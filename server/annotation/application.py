"""The annotation page and its API."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse

from tvdeploy.data.annotations import AnnotatedVideo, AnnotationSet
from tvdeploy.data.video_names import NameMatcher
from tvdeploy.runtime import Segment
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.feature_source import read_feature_source
from tvdeploy.video.feature_directory import get_default_feature_directory

from ..access import AccessControl
from ..errors import install_error_handlers
from .edits import Edit, Renaming, VideoEdit, get_training_subset
from .label_store import LabelStore
from .media import MediaLibrary
from .media_api import create_media_router
from .predictions import Predictor
from .retraining import BackgroundTrainer

STATIC_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; media-src 'self' blob:; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def create_application(
    video_directory: Path,
    store: LabelStore,
    model_directory: Path,
    training_options: dict[str, Any],
) -> FastAPI:
    """Return the ASGI application. `training_options` are further arguments of `train`."""
    library = MediaLibrary(video_directory)
    predictor = Predictor(model_directory, store.path)
    matcher, trainer = NameMatcher(library.paths), BackgroundTrainer()
    application = FastAPI(openapi_url=None)
    install_error_handlers(application)

    @application.middleware("http")
    async def add_headers(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await call_next(request)
        response.headers.update(RESPONSE_HEADERS)
        return response

    application.add_middleware(AccessControl)

    def get_labeled_names(labels: AnnotationSet) -> dict[str, str]:
        """Return the label file's name for each video of the directory that it lists."""
        return {match: name for name, match in matcher.match_names(labels.videos).items()}

    def check_label_file(edit: Edit) -> None:
        """Raise 409 for an edit that a tab made while this port served another label file."""
        if edit.file != str(store.source):
            message = f"this edit is for {edit.file}; run tvdeploy annotate with that file again"
            raise HTTPException(HTTPStatus.CONFLICT, message)

    @application.get("/api/project")
    def get_project(revision: str = "") -> Response:
        """Return the training status, and the videos and labels unless `revision` is current."""
        labels, current = store.read_labels()
        body: dict[str, Any] = {
            "file": str(store.source),
            "output": store.path.name,
            "directory": str(video_directory.absolute()),
            "revision": current,
            "training": asdict(trainer.status),
            "model": predictor.generation,
        }
        if revision != current:
            names = get_labeled_names(labels)
            body["videos"] = [
                _summarize_video(name, labels.videos.get(names.get(name, "")))
                for name in library.paths
            ]
            body["labels"] = sorted(Counter(span.label for span in labels.annotations).items())
        return JSONResponse(body)

    @application.get("/api/annotations")
    def get_annotations(video: str) -> Response:
        """Return a video's labels. `reviewed` is null if all of it is."""
        labels, _ = store.read_labels()
        entry = labels.videos.get(
            get_labeled_names(labels).get(video, ""), AnnotatedVideo(reviewed=[])
        )
        spans = [
            {"start": span.start, "end": span.end, "label": span.label}
            for span in entry.annotations
        ]
        return JSONResponse({"annotations": spans, "reviewed": entry.reviewed})

    @application.post("/api/edit")
    def save_edit(edit: VideoEdit) -> None:
        check_label_file(edit)
        store.edit_labels(
            lambda labels: edit.apply_to(
                labels, get_labeled_names(labels).get(edit.video, edit.video)
            )
        )

    @application.post("/api/rename")
    def rename_label(renaming: Renaming) -> None:
        check_label_file(renaming)
        store.edit_labels(renaming.apply_to)

    application.include_router(create_media_router(library))

    @application.get("/api/predictions")
    def get_predictions(video: str) -> list[Segment]:
        return predictor.predict_segments(library.get_path(video))

    @application.post("/api/train")
    def start_training() -> None:
        labels, _ = store.read_labels()
        if not labels.annotations:
            raise InputError(f"{store.path.name} has no label; label some actions first")
        if all(video.reviewed == [] for video in labels.videos.values()):
            raise InputError(
                f"{store.path.name} has no reviewed range; press R or Shift+R to mark where every "
                "action is labeled"
            )
        if not store.path.exists():
            store.edit_labels(lambda labels: None)
        directory = predictor.get_output_directory(store.path)
        # A feature directory that exists has its own settings.
        has_features = read_feature_source(get_default_feature_directory(video_directory))
        arguments = {
            **({} if has_features else predictor.get_feature_options()),
            **training_options,
            "features": video_directory,
            "labels": store.path,
            "model": directory,
            "subset": get_training_subset(labels),
            "skip_missing": True,
        }
        trainer.start_training(arguments, partial(predictor.load_model, directory))

    @application.get("/")
    @application.get("/{name}")
    def get_static_file(name: str = "index.html") -> Response:
        if name not in STATIC_FILES:
            raise HTTPException(HTTPStatus.NOT_FOUND)
        return FileResponse(STATIC_FILES[name])

    return application


def _summarize_video(name: str, video: AnnotatedVideo | None) -> dict[str, Any]:
    fraction = 0.0 if video is None else 1.0
    if video and video.reviewed is not None:
        seconds = sum(end - start for start, end in video.reviewed)
        fraction = min(seconds / video.duration, 1) if video.duration else 0.0
    return {"name": name, "count": len(video.annotations) if video else 0, "reviewed": fraction}
