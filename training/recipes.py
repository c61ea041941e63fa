"""The registry of recipes: each one's hyperparameters, presets and training module."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from tvdeploy.runtime.errors import InputError, Parameter, suggest_close_match
from tvdeploy.runtime.records import Record

from .hyperparameters import (
    DefaultGrounding,
    DefaultLocalization,
    PaperGrounding,
    PaperLocalization,
)

if TYPE_CHECKING:
    from .training_module import TrainingModule


@dataclass(frozen=True)
class Recipe:
    task_name: str
    name: str
    hyperparameter_class: type[Record]
    training_class_path: str  # Imported on demand, because it needs PyTorch.
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def import_training_class(self) -> type[TrainingModule]:
        return pkgutil.resolve_name(f"{__package__}.{self.training_class_path}")

    def parse_hyperparameters(self, preset: str | None, overrides: Mapping[str, Any]) -> Record:
        """Apply a preset and then overrides, whose values may be text, to the defaults."""
        title = f"the {self.name} {self.task_name} recipe"
        if preset is not None and preset not in self.presets:
            problem = f"{title} has no preset {preset!r}; "
            if self.presets:
                raise InputError(f"{problem}choose {', '.join(self.presets)}")
            raise InputError(f"{problem}presets need ", Parameter("recipe", "paper"))
        names = self.hyperparameter_class.__struct_fields__
        for key in overrides.keys() - names:
            raise InputError(
                f"{title} has no field {key!r}.{suggest_close_match(key, names)} "
                "`tvdeploy train --help` lists the fields."
            )
        values = {**self.presets.get(preset or "", {}), **overrides}
        try:
            parsed = {key: _parse_number(value) for key, value in values.items()}
            return msgspec.convert(parsed, self.hyperparameter_class)
        except msgspec.ValidationError as error:
            raise InputError(f"invalid hyperparameter: {str(error).replace('$.', '')}") from None


RECIPES = (
    Recipe(
        "localization",
        "default",
        DefaultLocalization,
        "localization.default_training:DefaultLocalizationTraining",
    ),
    Recipe(
        "localization",
        "paper",
        PaperLocalization,
        "localization.paper_training:PaperLocalizationTraining",
        presets={
            "thumos": {},
            "beoid": {"training_rows": 360, "clip_rows": 64},
            "gtea": {"training_rows": 128, "clip_rows": 32},
        },
    ),
    Recipe(
        "grounding",
        "default",
        DefaultGrounding,
        "grounding.default_training:DefaultGroundingTraining",
    ),
    Recipe(
        "grounding",
        "paper",
        PaperGrounding,
        "grounding.paper_training:PaperGroundingTraining",
        presets={
            "activitynet": {},
            "charades": {"cells": 32, "heads": 8, "layers": 2, "learning_rate": 8e-4}
            | {"batch": 32, "inside_loss": 6},
            "tacos": {"cells": 128, "heads": 8, "batch": 32, "inside_loss": 8},
        },
    ),
)


def get_recipe(task_name: str, name: str) -> Recipe:
    for recipe in RECIPES:
        if (recipe.task_name, recipe.name) == (task_name, name):
            return recipe
    raise InputError(Parameter("recipe"), f" must be default or paper, not {name!r}")


def describe_hyperparameters() -> str:
    """Return each recipe's hyperparameters and their defaults, for the command's help."""
    return "\n\n".join(
        f"{recipe.task_name}, {recipe.name}: "
        + ", ".join(
            f"{field.name}={'auto' if field.default is None else field.default}"
            for field in msgspec.structs.fields(recipe.hyperparameter_class)
        )
        for recipe in RECIPES
    )


def _parse_number(value: Any) -> Any:
    for number_type in (int, float) if isinstance(value, str) else ():
        try:
            return number_type(value)
        except ValueError:
            continue
    return value
