"""The `annotate` command."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tvdeploy.runtime.dependencies import require_extra

from .. import options

logger = logging.getLogger(__name__)


def run_annotate(
    video_directory: Annotated[Path, Argument(metavar="VIDEO_DIR", help="The videos to label.")],
    labels: Annotated[Path, Option(metavar="FILE", help="The labels to edit, or a new .csv file.")],
    model: options.ModelOption = options.DEFAULT_MODEL,
    port: options.PortOption = 8001,
    fps: options.FpsOption = None,
    label_field: options.LabelFieldOption = None,
    row_seconds: options.RowSecondsOption = None,
    backbone: options.BackboneOption = None,
    epochs: Annotated[int | None, Option(metavar="N", help="For the Train button.")] = None,
) -> None:
    """Label videos in a local page, train, and correct the predictions."""
    with require_extra("serve"):
        from tvdeploy.server.annotation.application import create_application
        from tvdeploy.server.annotation.label_store import LabelStore
        from tvdeploy.server.running import run_application

    store = LabelStore(labels, fps, label_field)
    logger.info("saving labels to %s", store.path)
    values = {"row_seconds": row_seconds, "backbone": backbone, "epochs": epochs}
    training_options = {name: value for name, value in values.items() if value is not None}
    run_application(
        create_application(video_directory, store, model, training_options), "127.0.0.1", port
    )
