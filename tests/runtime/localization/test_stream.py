from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import assert_segments_close, concatenate_videos
from tvdeploy.data.synthetic_datasets import ROW_SECONDS
from tvdeploy.runtime import TvdeployError, load


@pytest.fixture(
    scope="module",
    params=list(product(["localization", "localization-paper"], [1, 9, 300, 5000])),
    ids=str,
)
def stream_run(get_model, localization_dataset, request):
    """Pushes chunks of random size. `emissions` pairs each segment with the prior row count."""
    recipe_name, max_chunk_size = request.param
    model = load(get_model(recipe_name).directory)
    rows, rng = concatenate_videos(localization_dataset, 3), np.random.default_rng(max_chunk_size)
    stream, emissions, offset = model.stream(), [], 0
    while offset < len(rows):
        size = int(rng.integers(max_chunk_size + 1))
        emissions += [(segment, offset) for segment in stream.push(rows[offset : offset + size])]
        offset += size
    emissions += [(segment, len(rows)) for segment in stream.close()]
    return SimpleNamespace(emissions=emissions, delay=stream.delay, expected=model.locate(rows))


@pytest.fixture(scope="module")
def model(get_model):
    return load(get_model("localization").directory)


@pytest.fixture(scope="module")
def rows(get_model):
    return np.load(get_model("localization").input_path)


def test_stream_matches_locate(stream_run):
    assert_segments_close([segment for segment, _ in stream_run.emissions], stream_run.expected)


def test_stream_emits_segments_within_delay(stream_run):
    delays = [row_count * ROW_SECONDS - segment.end for segment, row_count in stream_run.emissions]
    assert max(delays) < stream_run.delay


def test_invalid_push_leaves_stream_unchanged(model, rows):
    stream = model.stream()
    segments = stream.push(rows[0]) + stream.push(rows[1:200])
    with pytest.raises(TvdeployError, match="NaN"):
        stream.push(rows[:5] * np.nan)
    assert_segments_close(segments + stream.push(rows[200:]) + stream.close(), model.locate(rows))


def test_second_close_returns_no_segments(model, rows):
    stream = model.stream()
    stream.push(rows)
    stream.close()
    assert stream.close() == []


def test_empty_stream_returns_no_segments(model):
    assert model.stream().close() == []


def test_closed_stream_rejects_push(model, rows):
    stream = model.stream()
    stream.close()
    with pytest.raises(TvdeployError, match="closed"):
        stream.push(rows)
