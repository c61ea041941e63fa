import dataclasses

import numpy as np
import pytest

from tests.support import assert_segments_close, concatenate_videos
from tvdeploy.runtime import TvdeployError, load
from tvdeploy.runtime.tasks import BatchLimits

each_recipe = pytest.mark.parametrize("recipe_name", ["localization", "localization-paper"])


@pytest.fixture(scope="module")
def model(get_model):
    return load(get_model("localization").directory)


@pytest.fixture(scope="module")
def input_path(get_model):
    return get_model("localization").input_path


@each_recipe
def test_locate_is_independent_of_batch_limits(get_model, localization_dataset, recipe_name):
    model, rows = load(get_model(recipe_name).directory), concatenate_videos(localization_dataset)
    limited_model = dataclasses.replace(model, batch_limits=BatchLimits(rows=250, seeds=3))
    assert_segments_close(limited_model.locate(rows), model.locate(rows))


@each_recipe
def test_repeated_rows_add_no_seeds(get_model, input_path, recipe_name):
    model, rows = load(get_model(recipe_name).directory), np.load(input_path)

    def count_seeds(repeat_count):
        seed_rows = []
        features = np.concatenate([rows[:200], np.tile(rows[200], (repeat_count, 1)), rows[200:]])
        observed_model = dataclasses.replace(
            model, on_heatmap=lambda heatmap, channels, indices: seed_rows.extend(indices)
        )
        observed_model.locate(features)
        return len(seed_rows)

    assert 0 < count_seeds(3000) <= count_seeds(100)


def test_top_limits_segment_count(model, input_path):
    assert model.locate(input_path, top=2) == model.locate(input_path)[:2]


def test_min_score_is_inclusive_threshold(model, input_path):
    segments = model.locate(input_path)
    assert model.locate(input_path, min_score=segments[2].score) == segments[:3]


def test_row_seconds_scales_times_of_model_without_one(model, input_path):
    actual = dataclasses.replace(model, row_seconds=None).locate(input_path, row_seconds=1)
    assert actual[0].end == 2 * model.locate(input_path)[0].end


@pytest.mark.parametrize(
    ("name", "value"),
    [("top", 0), ("min_score", float("nan")), ("min_score", 50), ("row_seconds", 0)],
)
def test_locate_rejects_invalid_option(model, input_path, name, value):
    with pytest.raises(TvdeployError, match=f"{name} must be"):
        model.locate(input_path, **{name: value})
