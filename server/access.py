"""Decides which requests a server accepts."""

import hmac
import ipaddress
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from .errors import create_error_response

PUBLIC_PATHS = ("/healthz", "/docs", "/openapi.json")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class AccessControl:
    """Requires a bearer token. Without one, it keeps other sites' pages from calling the server."""

    def __init__(self, app: ASGIApp, token: str | None = None) -> None:
        self._application, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rejection = self._check_request(scope) if scope["type"] == "http" else None
        await (rejection or self._application)(scope, receive, send)

    def _check_request(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if self._token:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            is_valid = hmac.compare_digest(token.encode("latin-1"), self._token.encode())
            if scope["path"] in PUBLIC_PATHS or (scheme.lower() == "bearer" and is_valid):
                return None
            message = "pass the header `Authorization: Bearer TOKEN`"
            return create_error_response(
                HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"}
            )
        host = headers.get("host", "")
        is_same_origin = headers.get("origin") in (None, f"http://{host}")
        is_same_origin &= headers.get("sec-fetch-site") in (None, "none", "same-origin")
        with suppress(ValueError):  # A name that DNS rebinding points here is no loopback name.
            if is_same_origin and is_loopback(urlsplit(f"//{host}").hostname or ""):
                return None
        return create_error_response(
            HTTPStatus.FORBIDDEN, "other origins and host names are refused"
        )
