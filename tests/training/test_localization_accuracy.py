"""The accuracy of exported localization models on held-out videos."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.training.helpers import (
    assert_int8_preserves_accuracy,
    locate_in_rows,
    score_synthetic_dataset,
    train_and_score,
)
from tvdeploy.data.reading import read_labels
from tvdeploy.data.synthetic_datasets import write_localization_dataset
from tvdeploy.data.synthetic_features import SyntheticFeatureGenerator, sample_timeline
from tvdeploy.runtime import load

pytestmark = pytest.mark.slow

GENERATOR = SyntheticFeatureGenerator(4, 64)  # That of `write_localization_dataset` by default.
THUMOS_ROW_SECONDS = 0.64


def create_timeline_sampler(length_range, **options):
    return lambda row_count, rng: sample_timeline(row_count, 4, rng, length_range, **options)


@pytest.fixture(scope="module")
def mixed_length_run(tmp_path_factory):
    """A model trained on actions of 2 to 500 rows."""
    directory, sample_actions = (
        tmp_path_factory.mktemp("lengths"),
        create_timeline_sampler((2, 500)),
    )
    write_localization_dataset(directory, 20, 10, row_count=2000, sample_actions=sample_actions)
    return SimpleNamespace(metrics=score_synthetic_dataset(directory), model=directory / "model")


def test_default_learns_actions_of_mixed_lengths(mixed_length_run):
    assert mixed_length_run.metrics["mAP"] > 90


def test_default_locates_shortest_and_longest_actions(mixed_length_run):
    actions = [(30, 32, 0), (80, 580, 0), (640, 642, 1), (700, 1200, 2), (900, 920, 3)]
    rows = GENERATOR.generate_features(actions, 1300, np.random.default_rng(5))
    segments = locate_in_rows(load(mixed_length_run.model), rows)
    spans = sorted((segment.start, segment.end) for segment in segments)
    np.testing.assert_allclose(spans, [action[:2] for action in actions], atol=1.5)


@pytest.mark.parametrize(("label_file", "min_map"), [("clicks.csv", 80), ("segments.json", 90)])
def test_default_separates_adjacent_repeats(tmp_path, label_file, min_map):
    sample_actions = create_timeline_sampler((6, 30), overlap_probability=0, repeat_probability=0.7)
    write_localization_dataset(tmp_path, test_count=20, sample_actions=sample_actions)
    assert score_synthetic_dataset(tmp_path, label_file)["mAP@0.5"] > min_map


def test_default_rarely_returns_segments_for_background(tmp_path):
    write_localization_dataset(tmp_path)
    score_synthetic_dataset(tmp_path)
    model, rng = load(tmp_path / "model"), np.random.default_rng(1)
    empty_count = sum(
        not model.locate(GENERATOR.generate_features([], 400, rng)) for _ in range(200)
    )
    print(empty_count, "of 200 background videos have no segments")
    assert empty_count >= 190


def test_simulated_clicks_score_close_to_segments(tmp_path):
    write_localization_dataset(tmp_path, test_count=30)
    segment_map = score_synthetic_dataset(tmp_path, "segments.json")["mAP"]
    for distribution in ("uniform", "gaussian"):
        metrics = score_synthetic_dataset(tmp_path, "segments.json", simulate_clicks=distribution)
        assert 90 < metrics["mAP"] <= segment_map


def test_paper_learns_sparse_actions(tmp_path):
    sample_actions = create_timeline_sampler((6, 30), overlap_probability=0)
    write_localization_dataset(tmp_path, 40, 12, sample_actions=sample_actions)
    assert score_synthetic_dataset(tmp_path, recipe="paper")["mAP"] >= 60


def write_thumos_features(directory, truth_path, clicks_path):
    """Write synthetic features for THUMOS14's real segments."""
    videos = read_labels(truth_path, "train").videos | read_labels(truth_path, "test").videos
    clicks, rng = read_labels(clicks_path), np.random.default_rng(0)
    class_names = clicks.class_names
    generator = SyntheticFeatureGenerator(
        20, 1024, noise=0.5, drift=0.35, context_similarity=0.5, instance_variation=0.4
    )
    for name, video in videos.items():
        actions = [
            (
                segment.start / THUMOS_ROW_SECONDS,
                segment.end / THUMOS_ROW_SECONDS,
                class_names.index(segment.label),
            )
            for segment in video.annotations
        ]
        annotations = video.annotations + clicks.videos.get(name, video).annotations
        last_end = max(annotation.end for annotation in annotations)
        row_count = int(1.1 * last_end / THUMOS_ROW_SECONDS) + 16
        np.save(directory / name, generator.generate_features(actions, row_count, rng))


def test_default_outperforms_paper_on_thumos_timelines(real_data, tmp_path):
    truth = real_data / "annotations/thumos-truth.json"
    clicks = real_data / "annotations/thumos-clicks-1.txt"
    write_thumos_features(tmp_path, truth, clicks)
    arguments = tmp_path, clicks, truth, THUMOS_ROW_SECONDS, tmp_path / "model", "test"
    default_map = train_and_score(*arguments)["mAP"]
    paper_map = train_and_score(*arguments, recipe="paper", epochs=15)["mAP"]
    assert paper_map + 15 <= default_map < 90


@pytest.fixture(scope="module")
def hapt(real_data):
    """The data arguments of `train_and_score`."""
    return {
        "features": real_data / "hapt/features",
        "labels": real_data / "hapt/train-points.csv",
        "truth": real_data / "hapt/val.json",
        "row_seconds": 0.64,
    }


@pytest.fixture(scope="module")
def hapt_runs(hapt, tmp_path_factory):
    """The metrics of the default recipe for three seeds, by model directory."""
    directories = [tmp_path_factory.mktemp("hapt") for _ in range(3)]
    return {
        directory: train_and_score(**hapt, model=directory, seed=seed)
        for seed, directory in enumerate(directories)
    }


@pytest.mark.parametrize(("metric_name", "minimum"), [("mAP", 94), ("mAP@0.7", 80)])
def test_default_reaches_mean_accuracy_on_hapt(hapt_runs, metric_name, minimum):
    assert np.mean([metrics[metric_name] for metrics in hapt_runs.values()]) >= minimum


def test_default_is_stable_across_seeds_on_hapt(hapt_runs):
    assert min(metrics["mAP"] for metrics in hapt_runs.values()) >= 91


def test_default_does_not_oversegment_hapt(hapt, hapt_runs):
    paths = [hapt["features"] / f"{name}.npy" for name in read_labels(hapt["truth"]).videos]
    for model in map(load, hapt_runs):
        segment_counts = [len(model.locate(path)) for path in paths]
        print("segments per video: mean", np.mean(segment_counts), "max", max(segment_counts))
        assert max(segment_counts) <= 30


def test_int8_preserves_accuracy_on_hapt(hapt, hapt_runs):
    assert_int8_preserves_accuracy(list(hapt_runs)[-1], hapt["features"], hapt["truth"])


def test_default_learns_from_quarter_of_hapt(hapt, tmp_path):
    header, *lines = hapt["labels"].read_text().splitlines()
    selected_names = sorted(read_labels(hapt["labels"]).videos)[::4]
    selected_lines = [line for line in lines if line.split(",")[0] in selected_names]
    (tmp_path / "subset.csv").write_text("\n".join([header, *selected_lines]))
    options = hapt | {"labels": tmp_path / "subset.csv", "model": tmp_path / "model"}
    assert np.mean([train_and_score(**options, seed=seed)["mAP"] for seed in range(3)]) >= 80


def test_paper_reaches_accuracy_on_hapt(hapt, tmp_path):
    assert train_and_score(**hapt, model=tmp_path, recipe="paper")["mAP"] >= 30
