"""The options of a training run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tvdeploy.runtime.devices import Device
from tvdeploy.runtime.errors import InputError, Parameter, check_choice
from tvdeploy.runtime.manifest import TrainingDataConfig
from tvdeploy.video.options import BackboneOptions

from .simulated_clicks import ClickDistribution

RESUME, OVERWRITE = Parameter("resume", True), Parameter("overwrite", True)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The arguments of `train`, which documents them."""

    data: TrainingDataConfig
    backbone_options: BackboneOptions
    model_directory: Path
    recipe_name: str
    preset: str | None
    overrides: Mapping[str, Any]
    seed: int
    device: Device
    click_distribution: ClickDistribution | None
    pseudo_label_path: Path | None
    resume: bool
    overwrite: bool

    def __post_init__(self) -> None:
        check_choice("simulate_clicks", self.click_distribution, ClickDistribution)
        if self.resume and self.overwrite:
            raise InputError("pass ", RESUME, " or ", OVERWRITE, ", not both")
        if self.seed < 0:
            raise InputError(Parameter("seed"), f" must be 0 or more, not {self.seed}")
