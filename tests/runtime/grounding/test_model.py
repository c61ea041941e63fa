from functools import partial

import numpy as np
import pytest

from tests.support import assert_segments_close
from tvdeploy.runtime import TvdeployError, load


@pytest.fixture(scope="module", params=["grounding", "grounding-paper"])
def ground_queries(get_model, request):
    trained_model = get_model(request.param)
    return partial(load(trained_model.directory).ground, trained_model.input_path)


def test_moments_are_independent_of_query_batch(ground_queries):
    queries = 12 * [
        "door",
        "someone opens the door",
        "a person reads a book and then feeds the cat",
    ]
    for query, batched_moments in zip(queries, ground_queries(queries), strict=True):
        assert_segments_close(batched_moments, ground_queries([query])[0])


def test_ground_ignores_case_accents_and_spacing(ground_queries):
    expected, actual = (
        [(moment.start, moment.score) for moment in moments]
        for moments in ground_queries(["opens the door", " ÓPENS  the Dôor"])
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("query", [" ÓPENS  the Dôor", "xyzzy door", "开门 \ud800 door"], ids=ascii)
def test_ground_accepts_unusual_text_without_warning(ground_queries, caplog, query):
    assert ground_queries([query])[0]
    assert not caplog.text


def test_ground_truncates_long_query_with_warning(ground_queries, caplog):
    assert ground_queries(["opens the door " * 500])[0]
    assert "truncated 1 of 1" in caplog.text


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ([" \n"], "empty"),
        ("door", "list"),
        ([3], "text"),
        (["a" * 100_001], "limit"),
        (["a"] * 100_001, "limit"),
    ],
)
def test_ground_rejects_invalid_queries(ground_queries, queries, message):
    with pytest.raises(TvdeployError, match=message):
        ground_queries(queries)
