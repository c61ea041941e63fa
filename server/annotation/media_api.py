"""The routes that serve a video to the player and the timeline."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse
from pydantic import NonNegativeInt

from .media import Media, MediaLibrary, inspect_video
from .transcoding import ChunkTranscoder, create_thumbnails


def create_media_router(library: MediaLibrary) -> APIRouter:
    router, transcoder = APIRouter(prefix="/api/media"), ChunkTranscoder()

    @router.get("")
    def get_media(video: str, transcode: bool = False) -> Media:
        return inspect_video(library.get_path(video), transcode)

    @router.get("/content")
    def get_content(video: str) -> Response:
        return FileResponse(library.get_path(video))

    @router.get("/chunk")
    def get_chunk(video: str, index: NonNegativeInt) -> Response:
        content = transcoder.transcode_chunk(library.get_path(video), index)
        return Response(content, media_type="video/mp4")

    @router.get("/thumbnails")
    def get_thumbnails(
        video: str,
        step: Annotated[float, Query(ge=0.001)],
        first: NonNegativeInt,
        count: Annotated[int, Query(ge=1, le=500)],
    ) -> list[str]:
        return create_thumbnails(library.get_path(video), step, first, count)

    return router
