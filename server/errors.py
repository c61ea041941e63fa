"""Errors as typed JSON responses."""

from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tvdeploy.runtime.errors import InputError, Parameter, TvdeployError


class ErrorDetail(BaseModel):
    code: str  # The status's name, such as `too_many_requests`.
    message: str


class ErrorResponse(BaseModel):
    error: ErrorDetail


def create_error_response(
    status: int, message: str, headers: dict[str, str] | None = None
) -> JSONResponse:
    detail = ErrorDetail(
        code=HTTPStatus(status).name.lower(), message=message.encode(errors="replace").decode()
    )
    return JSONResponse(ErrorResponse(error=detail).model_dump(), status, headers)


def install_error_handlers(application: FastAPI) -> None:
    for error_class in (
        HTTPException,
        RequestValidationError,
        ClientDisconnect,
        TvdeployError,
        Exception,
    ):
        application.add_exception_handler(error_class, _handle_error)


async def _handle_error(request: Request, error: Exception) -> JSONResponse:
    match error:
        case HTTPException():
            return create_error_response(error.status_code, error.detail, dict(error.headers or {}))
        case RequestValidationError():
            problems = (f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
            return create_error_response(HTTPStatus.UNPROCESSABLE_CONTENT, "; ".join(problems))
        case ClientDisconnect():
            return create_error_response(HTTPStatus.BAD_REQUEST, "the upload was interrupted")
        case InputError():
            return create_error_response(
                HTTPStatus.BAD_REQUEST, error.format_message(_format_field)
            )
        case TvdeployError():
            return create_error_response(HTTPStatus.SERVICE_UNAVAILABLE, "the model cannot run")
    return create_error_response(HTTPStatus.INTERNAL_SERVER_ERROR, "see the server's log")


def _format_field(parameter: Parameter) -> str:
    return str(Parameter("query") if parameter.name == "queries" else parameter)
