"""Collects the requests that arrive while the workers are busy into batches."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tvdeploy.runtime import Segment
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.model import Model, Request

type Result = asyncio.Future[list[Segment]]


class Batcher:
    """An idle worker starts at once, so batching adds no delay."""

    def __init__(self, model: Model, worker_count: int, max_batch_size: int) -> None:
        self._model, self._max_batch_size, self._idle_count = model, max_batch_size, worker_count
        self._executor = ThreadPoolExecutor(worker_count, "tvdeploy-worker")
        self._pending: list[tuple[Request, Result]] = []

    async def predict_segments(self, request: Request) -> list[Segment]:
        result: Result = asyncio.get_running_loop().create_future()
        self._pending.append((request, result))
        self._dispatch_batch()
        return await result

    def _dispatch_batch(self) -> None:
        if not (self._pending and self._idle_count):
            return
        requests, results = zip(*self._pending[: self._max_batch_size], strict=True)
        del self._pending[: self._max_batch_size]
        self._idle_count -= 1
        batch = asyncio.wrap_future(self._executor.submit(self._model.predict_batch, requests))
        batch.add_done_callback(partial(self._complete_batch, results))

    def _complete_batch(
        self, results: tuple[Result, ...], batch: asyncio.Future[list[list[Segment] | InputError]]
    ) -> None:
        self._idle_count += 1
        self._dispatch_batch()
        for index, result in enumerate(results):
            outcome = batch.exception() or batch.result()[index]
            if result.cancelled():
                continue
            if isinstance(outcome, BaseException):
                result.set_exception(outcome)
            else:
                result.set_result(outcome)
