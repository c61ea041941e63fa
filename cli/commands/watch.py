"""The `watch` command."""

import json
import logging
import signal
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from tvdeploy.runtime.terminal import escape_control_characters

from .. import options

if TYPE_CHECKING:
    from tvdeploy.runtime.localization.events import Event

logger = logging.getLogger(__name__)


def run_watch(
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="A camera, an RTSP or HTTP URL, a file, or - for stdin."),
    ],
    model: options.ModelOption = options.DEFAULT_MODEL,
    format: Annotated[Literal["jsonl", "table"], Option(help="The output format.")] = "jsonl",
    min_score: options.MinScoreOption = None,
    engine: options.EngineOption = None,
    precision: options.PrecisionOption = None,
    device: options.DeviceOption = None,
    threads: options.ThreadsOption = None,
) -> None:
    """Print an event when each action in a live video starts, and when it has ended."""
    from tvdeploy.runtime import load
    from tvdeploy.runtime.localization.watching import Watcher
    from tvdeploy.runtime.video.live_source import LiveSource

    live_source, loaded = LiveSource(source), load(model, engine, precision, device, threads)
    watcher = Watcher(loaded, min_score)
    logger.info("watching %s with %s", live_source, loaded.description)
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for event in watcher.watch_source(live_source):
            print(_format_json(event) if format == "jsonl" else _format_row(event), flush=True)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _format_json(event: Event) -> str:
    fields = {name: value for name, value in asdict(event).items() if value is not None}
    return json.dumps(
        {
            name: round(value, 4) if isinstance(value, float) else value
            for name, value in fields.items()
        }
    )


def _format_row(event: Event) -> str:
    end, score = ("" if value is None else f"{value:.2f}" for value in (event.end, event.score))
    label = escape_control_characters(event.label or "")
    return f"{event.event:<9} {event.start:>10.2f} {end:>10} {score:>5}  {label}".rstrip()
