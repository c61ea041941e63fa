"""Memory use is independent of the number of calls and of the input's length."""

import gc

import numpy as np
import psutil
import pytest

from tests.support import RECIPE_OPTIONS
from tvdeploy.benchmark.processes import measure_cold_start
from tvdeploy.data.synthetic_datasets import ROW_SECONDS
from tvdeploy.runtime import load
from tvdeploy.runtime.loading import LoadOptions

pytestmark = pytest.mark.slow


def measure_resident_mb():
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


@pytest.mark.parametrize("recipe_name", RECIPE_OPTIONS)
def test_repeated_calls_do_not_leak_memory(get_model, recipe_name):
    trained_model = get_model(recipe_name)
    model, rows = load(trained_model.directory), np.load(trained_model.input_path)
    for index in range(10_500):
        if index == 500:
            baseline_mb = measure_resident_mb()
        queries = trained_model.queries and [f"opens door {index}"]
        model.predict_segments(rows[: 1 + index % 60], queries)
    assert measure_resident_mb() - baseline_mb < 10


@pytest.mark.parametrize("recipe_name", ["localization", "localization-paper"])
def test_long_stream_does_not_leak_memory(get_model, recipe_name):
    trained_model = get_model(recipe_name)
    stream, rows = load(trained_model.directory).stream(), np.load(trained_model.input_path)
    for index in range(800):
        if index == 50:
            baseline_mb = measure_resident_mb()
        stream.push(rows)
    assert measure_resident_mb() - baseline_mb < 10


@pytest.mark.parametrize("recipe_name", ["localization", "grounding"])
def test_peak_memory_is_below_feature_file_size(get_model, tmp_path, recipe_name):
    trained_model, path = get_model(recipe_name), tmp_path / "long.npy"
    np.save(path, np.resize(np.load(trained_model.input_path).astype(np.float64), (2_000_000, 32)))
    load_options = LoadOptions(trained_model.directory)
    _, peak_mb = measure_cold_start(load_options, path, trained_model.queries, ROW_SECONDS)
    assert peak_mb < 250  # The file's size is 512 MB.
