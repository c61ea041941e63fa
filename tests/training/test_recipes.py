"""Presets, and hyperparameters that are chosen from the data."""

import json
from operator import attrgetter

import numpy as np
import pytest

from tests.support import RANDOM_WORD_VECTORS
from tvdeploy.training import train
from tvdeploy.training.recipes import get_recipe


@pytest.mark.parametrize(
    ("preset", "expected"), [("thumos", (2500, 128)), ("beoid", (360, 64)), ("gtea", (128, 32))]
)
def test_localization_preset_matches_paper(preset, expected):
    hyperparameters = get_recipe("localization", "paper").parse_hyperparameters(preset, {})
    assert (hyperparameters.training_rows, hyperparameters.clip_rows) == expected


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("activitynet", (64, 16, 4, 1e-3, 64, 5)),
        ("charades", (32, 8, 2, 8e-4, 32, 6)),
        ("tacos", (128, 8, 4, 1e-3, 32, 8)),
    ],
)
def test_grounding_preset_matches_paper(preset, expected):
    hyperparameters = get_recipe("grounding", "paper").parse_hyperparameters(preset, {})
    get_fields = attrgetter("cells", "heads", "layers", "learning_rate", "batch", "inside_loss")
    assert get_fields(hyperparameters) == expected


@pytest.mark.parametrize(("moment_seconds", "expected"), [(300, 32), (30, 64)])
def test_cell_count_depends_on_shortest_moments(tmp_path, moment_seconds, expected):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random((1000, 4)))
    entry = {
        "duration": 1000,
        "timestamps": [[100, 100 + moment_seconds], [500, 800]],
        "sentences": ["he sits", "he stands"],
    }
    (tmp_path / "a.json").write_text(json.dumps({"a": entry}))
    options = {"model": tmp_path / "model", "epochs": 1, "set": RANDOM_WORD_VECTORS}
    assert train(tmp_path, tmp_path / "a.json", 1, **options).task.cell_count == expected
