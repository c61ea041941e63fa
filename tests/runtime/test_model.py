"""Behavior that the models of every task share."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import RECIPE_OPTIONS
from tvdeploy.data.synthetic_datasets import ROW_SECONDS
from tvdeploy.runtime import load

pytestmark = pytest.mark.parametrize("recipe_name", RECIPE_OPTIONS)


@pytest.mark.parametrize("row_count", [1, 2, 5, 100_000])
def test_predict_segments_returns_valid_ranking_at_any_length(get_model, recipe_name, row_count):
    trained_model = get_model(recipe_name)
    rows = np.resize(np.load(trained_model.input_path), (row_count, 32))
    queries = trained_model.queries and trained_model.queries[:1]
    segments = load(trained_model.directory).predict_segments(rows, queries)
    scores = [segment.score for segment in segments]
    assert segments or row_count < 100_000
    assert all(
        0 <= segment.start < segment.end <= row_count * ROW_SECONDS + 1e-9 for segment in segments
    )
    assert all(0 <= score <= 1 for score in scores)
    assert scores == sorted(scores, reverse=True)


def test_concurrent_calls_match_sequential_calls(get_model, recipe_name):
    trained_model = get_model(recipe_name)
    directory, queries = trained_model.directory, trained_model.queries
    paths = sorted(trained_model.features.iterdir())[:16]
    videos = [np.load(path)[7 * index % 50 :] for index, path in enumerate(paths)]
    expected = [load(directory).predict_segments(rows, queries) for rows in videos]
    model = load(directory)
    with ThreadPoolExecutor(8) as executor:
        actual = list(executor.map(lambda rows: model.predict_segments(rows, queries), videos * 3))
    assert actual == expected * 3
