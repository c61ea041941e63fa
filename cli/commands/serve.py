"""The `serve` command."""

import logging
import os
from typing import Annotated

from typer import Option

from tvdeploy.runtime.dependencies import require_extra
from tvdeploy.runtime.errors import InputError, Parameter

from .. import options

TOKEN_VARIABLE = "TVDEPLOY_TOKEN"
logger = logging.getLogger(__name__)


def run_serve(
    model: options.ModelOption = options.DEFAULT_MODEL,
    host: Annotated[
        str, Option(metavar="ADDRESS", help=f"Any but loopback needs {TOKEN_VARIABLE}.")
    ] = "127.0.0.1",
    port: options.PortOption = 8000,
    max_queue: Annotated[
        int, Option(metavar="N", min=1, help="Requests in progress; more get 429.")
    ] = 64,
    max_upload_mb: Annotated[int, Option(metavar="N", min=1, help="Larger bodies get 413.")] = 1024,
    engine: options.EngineOption = None,
    precision: options.PrecisionOption = None,
    device: options.DeviceOption = None,
    threads: options.ThreadsOption = None,
) -> None:
    """Serve the model over HTTP."""
    with require_extra("serve"):
        from tvdeploy.server.access import is_loopback
        from tvdeploy.server.inference_api import create_application
        from tvdeploy.server.running import run_application
    from tvdeploy.runtime import load

    token = os.environ.get(TOKEN_VARIABLE) or None
    if not (token or is_loopback(host)):
        raise InputError(
            Parameter("host", host),
            f" lets other machines connect; set {TOKEN_VARIABLE} to a secret that they must send",
        )
    loaded = load(model, engine, precision, device, threads)
    logger.info("using %s", loaded.description)
    application = create_application(
        loaded,
        quick_model=None if loaded.device.is_gpu else load(model, engine, precision, device, 1),
        token=token,
        max_queue_length=max_queue,
        max_upload_bytes=max_upload_mb << 20,
    )
    run_application(application, host, port)
