"""Grounding in videos that are far longer than a moment, and the scores of absent moments."""

import json
from collections import Counter
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from tests.support import RANDOM_WORD_VECTORS, RECIPE_OPTIONS, train_on_dataset
from tvdeploy.data.synthetic_datasets import EVENTS, ROW_SECONDS
from tvdeploy.data.synthetic_features import SyntheticFeatureGenerator
from tvdeploy.export import export
from tvdeploy.runtime import load
from tvdeploy.runtime.backends.runner import intercept_runner
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.grounding.windows import plan_windows

GENERATOR = SyntheticFeatureGenerator(len(EVENTS), 32)  # That of the `grounding_dataset` fixture.
HOUR_ROWS, MOMENT_ROWS = round(3600 / ROW_SECONDS), round(9 / ROW_SECONDS)
QUERIES = [f"someone {event}" for event in EVENTS]


def generate_hour(seed):
    """Return an hour in which each event occurs once, and each event's start row."""
    rng = np.random.default_rng(seed)
    interval = HOUR_ROWS // len(EVENTS)
    starts = interval * rng.permutation(len(EVENTS)) + rng.uniform(
        0, interval - MOMENT_ROWS, len(EVENTS)
    )
    actions = [(start, start + MOMENT_ROWS, index) for index, start in enumerate(starts)]
    return GENERATOR.generate_features(actions, HOUR_ROWS, rng), starts


def compute_iou(moment, start_row):
    start, end = start_row * ROW_SECONDS, (start_row + MOMENT_ROWS) * ROW_SECONDS
    intersection = min(moment.end, end) - max(moment.start, start)
    return intersection / (max(moment.end, end) - min(moment.start, start))


def compute_recall(model, hour_count):
    hits = []
    for seed in range(100, 100 + hour_count):
        rows, starts = generate_hour(seed)
        pairs = zip(model.ground(rows, QUERIES), starts, strict=True)
        hits += [compute_iou(moments[0], start) >= 0.5 for moments, start in pairs]
    print("R1@0.5", np.mean(hits))
    return np.mean(hits)


def train_on_hours(directory, hour_count, **options):
    (directory / "features").mkdir()
    entries = {}
    for seed in range(hour_count):
        rows, starts = generate_hour(seed)
        np.save(directory / "features" / f"hour{seed}", rows)
        spans = ROW_SECONDS * np.stack([starts, starts + MOMENT_ROWS], 1)
        entries[f"hour{seed}"] = {
            "duration": 3600,
            "timestamps": spans.tolist(),
            "sentences": QUERIES,
        }
    (directory / "sentences.json").write_text(json.dumps(entries))
    train_on_dataset(directory, directory / "model", **options)
    export(directory / "model")
    return load(directory / "model")


@pytest.fixture(scope="module")
def load_model(get_model):
    return cache(lambda recipe_name: load(get_model(recipe_name).directory))


def test_model_of_short_videos_finds_moment_in_hour(load_model):
    assert compute_recall(load_model("grounding"), 5) >= 0.95


@pytest.mark.slow
def test_model_of_long_videos_finds_moment_in_hour(tmp_path):
    assert compute_recall(train_on_hours(tmp_path, 6, **RECIPE_OPTIONS["grounding"]), 5) >= 0.95


def test_paper_model_finds_window_of_moment(load_model):
    rows, starts = generate_hour(100)
    pairs = zip(
        load_model("grounding-paper").ground(rows, QUERIES), starts * ROW_SECONDS, strict=True
    )
    assert np.mean([abs(moments[0].start - start) < 60 for moments, start in pairs]) > 0.9


@pytest.mark.parametrize("starts", [(500, 3000, 7000), (500, 530, 565), (4, 34, 66)])
@pytest.mark.parametrize("event_index", [0, 5, 9])
def test_each_occurrence_is_one_moment(load_model, starts, event_index):
    actions = [(start, start + MOMENT_ROWS, event_index) for start in starts]
    rows = GENERATOR.generate_features(actions, max(starts) + 24, np.random.default_rng(0))
    (moments,) = load_model("grounding").ground(rows, [QUERIES[event_index]], top=3)
    moments.sort(key=lambda moment: moment.start)
    assert min(map(compute_iou, moments, starts, strict=True)) > 0.5


def test_each_window_is_encoded_at_most_once_for_all_queries(load_model):
    model, grid_counts = load_model("grounding"), Counter()

    def count_grids(runner, inputs):
        grid_counts[inputs["grid"].tobytes()] += 1
        return runner.run(inputs)

    encoder = intercept_runner(model.runners["video"], partial(count_grids, model.runners["video"]))
    replace(model, runners={**model.runners, "video": encoder}).ground(
        generate_hour(0)[0], QUERIES * 4
    )
    assert set(grid_counts.values()) == {1}


@pytest.mark.parametrize("row_count", [1, 90, 113, 114, 136, 200, 1001])
def test_windows_contain_every_short_span(load_model, row_count):
    rows = np.random.default_rng(row_count).normal(size=(row_count, 4)).astype(np.float32)
    config = load_model("grounding").task.windows
    windows, length = plan_windows(rows, config), min(config.window_rows // 2, row_count)
    assert all(0 <= window.start < window.stop <= row_count for window in windows)
    for start in range(row_count - length + 1):
        assert any(window.start <= start and start + length <= window.stop for window in windows)


def test_query_of_unknown_words_is_rejected(load_model):
    with pytest.raises(InputError, match="every word of the query 'zebra xylophone' is unknown"):
        load_model("grounding").ground(generate_hour(0)[0][:90], ["zebra xylophone"])


@pytest.fixture(scope="module")
def nine_sentence_model(grounding_dataset, tmp_path_factory):
    directory = tmp_path_factory.mktemp("nine")
    entries = list(json.loads((grounding_dataset / "sentences.json").read_text()).items())[:3]
    (labels := directory / "nine.json").write_text(json.dumps(dict(entries)))
    train_on_dataset(
        grounding_dataset, directory / "model", labels, epochs=2, set=RANDOM_WORD_VECTORS
    )
    export(directory / "model")
    name, entry = entries[0]
    return load(directory / "model"), np.load(grounding_dataset / f"features/{name}.npy"), entry


def test_unrelated_sentence_scores_low_after_little_training(nine_sentence_model):
    model, rows, _ = nine_sentence_model
    assert model.ground(rows, ["an elephant plays the piano"])[0][0].score < 0.5


@pytest.mark.parametrize("value", [0, 1, -3])
def test_constant_video_scores_low_after_little_training(nine_sentence_model, value):
    model, rows, entry = nine_sentence_model
    results = model.ground(np.full_like(rows, value), entry["sentences"])
    assert max(moments[0].score for moments in results) < 0.5
