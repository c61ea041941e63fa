"""Features with another row duration, or another scale, than in training."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import assert_segments_close
from tvdeploy.data.synthetic_datasets import ROW_SECONDS
from tvdeploy.runtime import load
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.features import ResampledFeatures, read_rows
from tvdeploy.runtime.model import InferenceOptions
from tvdeploy.runtime.resampling import RowResampler


@pytest.fixture(scope="module", params=["localization", "grounding"])
def case(get_model, request):
    model = get_model(request.param)
    return load(model.directory), np.load(model.input_path), model.queries


@given(st.integers(1, 60), st.floats(0.1, 9), st.integers(1, 20))
def test_resampling_matches_numpy_interpolation(row_count, stride, chunk_rows):
    rows = np.random.default_rng(row_count).normal(size=(row_count, 1)).astype(np.float32)
    times = (np.arange(max(round(row_count / stride), 1)) + 0.5) * stride
    expected = np.interp(times, np.arange(row_count) + 0.5, rows[:, 0])
    resampler = RowResampler(1, stride)
    chunks = [
        resampler.resample_chunk(rows[i : i + chunk_rows], False)
        for i in range(0, row_count, chunk_rows)
    ]
    streamed = np.concatenate([*chunks, resampler.resample_chunk(rows[:0], True)])
    for actual in streamed, read_rows(ResampledFeatures(rows, stride), 0, 1000):
        np.testing.assert_allclose(actual[:, 0], expected, atol=1e-5)


def test_shorter_rows_give_segments_of_trained_rows(case):
    model, rows, queries = case
    options = InferenceOptions(row_seconds=ROW_SECONDS / 3)
    actual = model.predict_segments(rows.repeat(3, 0), queries, options)
    assert_segments_close(actual, model.predict_segments(rows, queries))


def test_stream_of_longer_rows_equals_locate(get_model):
    model, rows = (
        load(get_model("localization").directory),
        np.load(get_model("localization").input_path)[::2],
    )
    stream = model.stream(row_seconds=2 * ROW_SECONDS)
    actual = [segment for row in rows for segment in stream.push(row)] + stream.close()
    assert_segments_close(actual, model.locate(rows, row_seconds=2 * ROW_SECONDS))


@pytest.mark.parametrize(
    "transform",
    [lambda x: x / np.linalg.norm(x, axis=1, keepdims=True), lambda x: x + 2, lambda x: 255 * x],
    ids=["normalized", "shifted", "times 255"],
)
def test_features_on_another_scale_are_rejected(case, transform):
    model, rows, queries = case
    with pytest.raises(InputError, match="but the training features had"):
        model.predict_segments(transform(rows), queries)
