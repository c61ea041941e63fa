"""Prometheus metrics of the requests."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "tvdeploy_requests", "Responses.", ["path", "status"], registry=registry
        )
        self.latency = Histogram(
            "tvdeploy_request_seconds", "Time to respond.", ["path"], registry=registry
        )
        self.queue_length = Gauge("tvdeploy_queue_length", "Admitted requests.", registry=registry)


class MetricsMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._application, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._application(scope, receive, send)
        start_time, status = time.perf_counter(), 500

        async def record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._application(scope, receive, record_status)
        finally:
            path = getattr(scope.get("route"), "path", "other")  # A client cannot add label values.
            self._metrics.requests.labels(path, status).inc()
            self._metrics.latency.labels(path).observe(time.perf_counter() - start_time)
