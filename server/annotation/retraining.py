"""Trains and exports in another process, which keeps the page responsive and PyTorch out of it."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Literal

from tvdeploy.runtime import progress
from tvdeploy.runtime.dependencies import require_extra
from tvdeploy.runtime.errors import TvdeployError

# By the unit of progress: a stage's name, and the part of the whole run that it covers.
STAGES = {"video": ("Extracting features", 0.0, 0.3), "step": ("Training", 0.45, 0.9)}


@dataclass(frozen=True)
class TrainingStatus:
    state: Literal["idle", "running", "failed"] = "idle"
    progress: float = 0.0
    message: str = ""


class BackgroundTrainer:
    def __init__(self) -> None:
        self.status, self._lock = TrainingStatus(), threading.Lock()

    def start_training(self, arguments: dict[str, Any], on_success: Callable[[], None]) -> None:
        """Start `train(**arguments)` and an export, unless a run is in progress."""
        with self._lock:
            if self.status.state != "running":
                self.status = TrainingStatus("running", 0, "Starting")
                threading.Thread(
                    target=self._supervise_process, args=(arguments, on_success), daemon=True
                ).start()

    def _supervise_process(self, arguments: dict[str, Any], on_success: Callable[[], None]) -> None:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        process = multiprocessing.get_context("spawn").Process(
            target=_train_model, args=(arguments, sender), daemon=True
        )
        try:
            with sender:
                process.start()
            while (status := receiver.recv()).state == "running":
                self.status = status
            if status.state == "idle":
                on_success()
        except EOFError:
            status = TrainingStatus("failed", 0, "training stopped unexpectedly; see the terminal")
        except (TvdeployError, OSError) as error:
            status = TrainingStatus("failed", 0, str(error))
        self.status = status
        receiver.close()


def _train_model(arguments: dict[str, Any], sender: Connection[Any, Any]) -> None:
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

    def report_progress(unit: str, fraction: float) -> None:
        name, first, last = STAGES[unit]
        name = "Expanding the clicks" if (unit, fraction) == ("video", 1) else name
        sender.send(TrainingStatus("running", first + fraction * (last - first), name))

    progress.observers.append(report_progress)
    try:
        with require_extra("backbone"):
            from tvdeploy.export import export
            from tvdeploy.training.pipeline import train

        sender.send(TrainingStatus("running", 0, "Preparing the backbone, slow on the first run"))
        train(**arguments, overwrite=True)
        progress.observers.clear()
        sender.send(TrainingStatus("running", 0.9, "Exporting"))
        export(arguments["model"])
        sender.send(TrainingStatus("idle", 1, f"Saved to {arguments['model'].name}/"))
    except (TvdeployError, OSError) as error:
        sender.send(TrainingStatus("failed", 0, str(error)))
