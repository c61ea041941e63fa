"""The inference API."""

import io
import tempfile
from collections.abc import Sequence
from dataclasses import fields, replace
from http import HTTPStatus
from importlib import metadata
from typing import Annotated, Any

import msgspec
import numpy as np
from fastapi import FastAPI, HTTPException, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from tvdeploy.runtime import Segment
from tvdeploy.runtime.devices import get_cpu_count
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.model import InferenceOptions, Model

from .access import AccessControl
from .batching import Batcher
from .errors import ErrorResponse, install_error_handlers
from .metrics import Metrics, MetricsMiddleware
from .uploads import receive_body

MAX_MEMORY_BYTES = 1 << 20  # A larger body goes to a temporary file.
MAX_BATCH_SIZE = 32
MAX_QUERY_COUNT, MAX_TOP = 64, 1000
OPTION_NAMES = [field.name for field in fields(InferenceOptions)]
MAX_VIDEO_ROWS = 200_000  # A small file can claim any duration.
UPLOAD_SCHEMA: dict[str, Any] = {
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "description": "The bytes of a video, or of an .npy file of features.",
            "content": {
                "application/octet-stream": {"schema": {"type": "string", "format": "binary"}}
            },
        }
    },
    "responses": {
        status: {"model": ErrorResponse} for status in (400, 401, 403, 408, 413, 422, 429, 503)
    },
}
MinScore = Annotated[float | None, Query(ge=0, le=1)]
Top = Annotated[int | None, Query(ge=1, le=MAX_TOP)]
RowSeconds = Annotated[float | None, Query(ge=1e-6, le=1e6)]


class SegmentsResponse(BaseModel):
    segments: list[Segment]


class ModelResponse(BaseModel):
    task: str
    labels: list[str]
    width: int
    row_seconds: float | None
    reads_video: bool
    export: str
    device: str


class _InferenceService:
    """Admits up to `max_queue_length` requests, counting uploads and running ones."""

    def __init__(
        self,
        model: Model,
        quick_model: Model,
        max_queue_length: int,
        max_upload_bytes: int,
        worker_count: int,
    ) -> None:
        extractor = model.extractor and replace(model.extractor, max_row_count=MAX_VIDEO_ROWS)
        self._model, self.queue_length = replace(model, extractor=extractor), 0
        self._max_queue_length, self._max_upload_bytes = max_queue_length, max_upload_bytes
        # Slow requests have their own workers, so that quick ones never wait for them.
        self._quick_batcher = Batcher(quick_model, worker_count, MAX_BATCH_SIZE)
        self._slow_batcher = Batcher(self._model, worker_count, 1)

    async def predict_segments(
        self, request: Request, queries: Sequence[str] | None, options: InferenceOptions
    ) -> Response:
        if self.queue_length >= self._max_queue_length:
            raise HTTPException(
                HTTPStatus.TOO_MANY_REQUESTS, "the queue is full", {"Retry-After": "1"}
            )
        self.queue_length += 1
        try:
            self._check_request(request, queries)
            with tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES) as file:
                await receive_body(request, file, self._max_upload_bytes)
                is_quick = (
                    file.read(6) == np.lib.format.MAGIC_PREFIX
                    and file.seek(0, io.SEEK_END) <= MAX_MEMORY_BYTES
                )
                file.seek(0)
                batcher = self._quick_batcher if is_quick else self._slow_batcher
                segments = await batcher.predict_segments((file, queries, options))
        finally:
            self.queue_length -= 1
        return Response(msgspec.json.encode({"segments": segments}), media_type="application/json")

    def _check_request(self, request: Request, queries: Sequence[str] | None) -> None:
        task = self._model.task
        if task.requires_queries != (queries is not None):
            path = "/v1/ground" if task.requires_queries else "/v1/locate"
            raise InputError(f"this is a {task.task_name} model; post to {path}")
        names = [*OPTION_NAMES, "query"] if queries else OPTION_NAMES
        if unknown := request.query_params.keys() - names:
            message = f"unknown parameter {min(unknown)[:40]!r}; use {', '.join(names)}"
            raise HTTPException(HTTPStatus.UNPROCESSABLE_CONTENT, message)
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise InputError("send the file's bytes as the body, and not as a multipart form")
        self._model.check_queries(queries)


def create_application(
    model: Model,
    *,
    quick_model: Model | None = None,
    token: str | None = None,
    max_queue_length: int = 64,
    max_upload_bytes: int = 1 << 30,
    worker_count: int | None = None,
) -> FastAPI:
    """Return the ASGI application that `tvdeploy serve` runs.

    Args:
        model: A loaded model.
        quick_model: The same export for small feature requests. On one thread it leaves a CPU to
            the event loop, which raises their throughput.
        token: The bearer token to require. Without one, only loopback host names are accepted.
        max_queue_length: The number of requests that may upload, wait or run at once.
        max_upload_bytes: The maximum size of a request's body.
        worker_count: The number of batches that run at once. The default is one per two CPUs.
    """
    service = _InferenceService(
        model,
        quick_model or model,
        max_queue_length,
        max_upload_bytes,
        worker_count or max(get_cpu_count() // 2, 1),
    )
    application, metrics = (
        FastAPI(title="tvdeploy", version=metadata.version("tvdeploy"), redoc_url=None),
        Metrics(),
    )
    metrics.queue_length.set_function(lambda: service.queue_length)
    install_error_handlers(application)
    application.add_middleware(AccessControl, token=token)
    application.add_middleware(MetricsMiddleware, metrics=metrics)

    @application.post("/v1/locate", response_model=SegmentsResponse, **UPLOAD_SCHEMA)
    async def locate_actions(
        request: Request,
        min_score: MinScore = None,
        top: Top = None,
        row_seconds: RowSeconds = None,
    ) -> Response:
        """Find the actions in a video, with a localization model."""
        options = InferenceOptions(min_score=min_score, top=top, row_seconds=row_seconds)
        return await service.predict_segments(request, None, options)

    @application.post("/v1/ground", response_model=SegmentsResponse, **UPLOAD_SCHEMA)
    async def ground_queries(
        request: Request,
        query: Annotated[list[str], Query(min_length=1, max_length=MAX_QUERY_COUNT)],
        min_score: MinScore = None,
        top: Top = None,
        row_seconds: RowSeconds = None,
    ) -> Response:
        """Find the moments that each query describes. A moment's `label` is its query."""
        options = InferenceOptions(min_score=min_score, top=top, row_seconds=row_seconds)
        return await service.predict_segments(request, query, options)

    @application.get("/v1/model")
    async def describe_model() -> ModelResponse:
        return ModelResponse(
            task=model.task.task_name,
            labels=list(model.task.labels),
            width=model.width,
            row_seconds=model.row_seconds,
            reads_video=model.extractor is not None,
            export=model.export_name,
            device=str(model.device),
        )

    @application.get("/healthz")
    async def check_health() -> dict[str, str]:
        return {"status": "ok"}

    @application.get(
        "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}
    )
    async def get_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return application
