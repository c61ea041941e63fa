"""Trains a localization or grounding model. The label file determines the task."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .pipeline import train

__all__ = ["train"]


def __getattr__(name: str) -> Any:
    # Importing PyTorch takes a second, which listing the hyperparameters should not cost.
    if name != "train":
        raise AttributeError(name)
    from tvdeploy.runtime.dependencies import import_optional

    return import_optional("tvdeploy.training.pipeline", "train").train
