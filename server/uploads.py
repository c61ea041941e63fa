"""Receives a request's body within limits of size and time, and without keeping it in memory."""

import asyncio
from http import HTTPStatus
from typing import IO

from fastapi import HTTPException, Request

IDLE_TIMEOUT_SECONDS = 30
MIN_BYTES_PER_SECOND = 10_000  # Slower uploads would keep other requests out of the queue.


async def receive_body(request: Request, file: IO[bytes], max_bytes: int) -> None:
    """Write the body to `file`, and rewind it."""
    too_large = HTTPException(HTTPStatus.CONTENT_TOO_LARGE, f"the body exceeds {max_bytes:,} bytes")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    get_time = asyncio.get_running_loop().time
    start_time = get_time()
    try:
        async with asyncio.timeout(IDLE_TIMEOUT_SECONDS) as timeout:
            async for chunk in request.stream():
                if file.tell() + len(chunk) > max_bytes:
                    raise too_large
                file.write(chunk)
                deadline = min(get_time(), start_time + file.tell() / MIN_BYTES_PER_SECOND)
                timeout.reschedule(deadline + IDLE_TIMEOUT_SECONDS)
    except TimeoutError:
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, "the upload is too slow") from None
    file.seek(0)
