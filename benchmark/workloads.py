"""The suites' models and inputs.

The models train briefly on synthetic data, so that they find a realistic number of seeds.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tvdeploy.data.synthetic_datasets import (
    EVENTS,
    ROW_SECONDS,
    write_grounding_dataset,
    write_localization_dataset,
)
from tvdeploy.data.synthetic_features import Action, SyntheticFeatureGenerator
from tvdeploy.export import export
from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.backends.tensorrt import check_tensorrt_available
from tvdeploy.runtime.errors import UnavailableError
from tvdeploy.runtime.manifest import Engine, Precision
from tvdeploy.training import train

CLASS_COUNT = 20  # As in THUMOS14.
ROWS_PER_ACTION = 40
GROUNDING_WIDTH = 500  # As in ActivityNet Captions.
QUERIES = [
    f"{subject} walks into the room and then {event}"
    for subject in ("a person", "the man", "a young woman")
    for event in EVENTS
][:32]


def sample_actions(row_count: int, rng: np.random.Generator) -> list[Action]:
    offsets = np.arange(0, row_count, ROWS_PER_ACTION)
    starts = (offsets + rng.uniform(0, 20, len(offsets))).tolist()
    actions = [
        (start, start + rng.uniform(4, 12), int(rng.integers(CLASS_COUNT))) for start in starts
    ]
    return [action for action in actions if action[1] < row_count]


def generate_rows(row_count: int, width: int) -> FloatArray:
    rng, generator = np.random.default_rng(row_count), SyntheticFeatureGenerator(CLASS_COUNT, width)
    return generator.generate_features(sample_actions(row_count, rng), row_count, rng)


def train_localization_models(
    directory: Path, width: int, precisions: Sequence[Precision]
) -> dict[str, Path]:
    labels = [f"action{index}" for index in range(CLASS_COUNT)]
    write_localization_dataset(directory, 24, 0, 400, width, sample_actions, labels)
    paper = {"epochs": 1, "batch": 4, "gate_steps": 500, "min_score": 0}
    overrides = {"paper": paper, "default": {"epochs": 8}}
    return _train_models(directory / "clicks.csv", overrides, precisions)


def train_grounding_models(directory: Path, precisions: Sequence[Precision]) -> dict[str, Path]:
    write_grounding_dataset(directory, 16, 0, width=GROUNDING_WIDTH)
    words = sorted({word for query in QUERIES for word in query.split()} | {"someone"})
    vectors = np.random.default_rng(0).normal(size=(len(words), 300)).round(3)
    lines = [
        " ".join([word, *map(str, vector)]) for word, vector in zip(words, vectors, strict=True)
    ]
    (directory / "words.txt").write_text("\n".join(lines))
    common = {"epochs": 1, "word_vectors": str(directory / "words.txt")}
    overrides = {"paper": {**common, "batch": 4}, "default": {**common, "epochs": 4}}
    return _train_models(directory / "sentences.json", overrides, precisions)


def export_all_precisions(model_directory: Path, precisions: Sequence[Precision]) -> None:
    """Export without a budget, and build engines if they can run. Tables show the agreement."""
    engine: Engine = "trt"
    try:
        check_tensorrt_available()
    except UnavailableError:
        engine = "onnx"
    for precision in precisions:
        export(model_directory, engine=engine, device="cuda", precision=precision, max_drop=100)


def _train_models(
    labels: Path, overrides_by_recipe: dict[str, Any], precisions: Sequence[Precision]
) -> dict[str, Path]:
    directories = {recipe: labels.parent / recipe for recipe in overrides_by_recipe}
    for recipe, directory in directories.items():
        features, overrides = labels.parent / "features", overrides_by_recipe[recipe]
        train(features, labels, ROW_SECONDS, model=directory, recipe=recipe, set=overrides)
        export_all_precisions(directory, precisions)
    return directories
