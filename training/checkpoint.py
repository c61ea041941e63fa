"""The state of an unfinished run, from which it can resume."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from tvdeploy.runtime.errors import ModelError, Parameter
from tvdeploy.runtime.filesystem import write_bytes_atomically
from tvdeploy.runtime.migration import migrate_weight_keys

Weights = dict[str, Tensor]


@dataclass
class TrainingState:
    completed_epochs: int = 0
    best_epoch: int = 0
    best_score: float = -1.0
    best_weights: Weights = field(default_factory=dict)


def copy_weights(network: nn.Module) -> Weights:
    return {name: value.cpu().contiguous().clone() for name, value in network.state_dict().items()}


class Checkpoint:
    def __init__(self, model_directory: Path) -> None:
        self._directory = model_directory / ".checkpoint"
        self._state_path = self._directory / "state.safetensors"
        self._digest_path = self._directory / "run"

    @property
    def run_digest(self) -> str | None:
        """The digest of the run that started here and has not finished."""
        return self._digest_path.read_text(errors="replace") if self._digest_path.exists() else None

    @property
    def has_state(self) -> bool:
        return self._state_path.exists()

    def start_run(self, run_digest: str) -> None:
        self.delete_files()
        self._directory.mkdir()
        write_bytes_atomically(self._digest_path, run_digest.encode())

    def delete_files(self) -> None:
        self._state_path.unlink(missing_ok=True)  # First, so that it never lacks its digest.
        shutil.rmtree(self._directory, ignore_errors=True)

    def save_state(
        self, network: nn.Module, optimizer: torch.optim.Optimizer, state: TrainingState
    ) -> None:
        groups = {"network": copy_weights(network), "best": state.best_weights}
        tensors = {
            f"{group_name}/{name}": value.cpu().contiguous()
            for group_name, group in (groups | optimizer.state_dict()["state"]).items()
            for name, value in group.items()
        }
        progress = json.dumps([state.completed_epochs, state.best_epoch, state.best_score])
        write_bytes_atomically(self._state_path, save(tensors, {"progress": progress}))

    def restore_state(self, network: nn.Module, optimizer: torch.optim.Optimizer) -> TrainingState:
        groups: dict[str, Weights] = {}
        try:
            with safe_open(self._state_path, "pt") as file:
                completed_epochs, best_epoch, best_score = json.loads(file.metadata()["progress"])
                for key in file.keys():  # noqa: SIM118
                    group_name, _, name = key.partition("/")
                    groups.setdefault(group_name, {})[name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise ModelError(
                f"{self._state_path} is corrupted ({error}); pass ", Parameter("overwrite", True)
            ) from None
        network.load_state_dict(migrate_weight_keys(groups.pop("network")))
        best_weights = migrate_weight_keys(groups.pop("best", {}))
        optimizer_state = {int(index): values for index, values in groups.items()}
        optimizer.load_state_dict({**optimizer.state_dict(), "state": optimizer_state})
        return TrainingState(completed_epochs, best_epoch, best_score, best_weights)
