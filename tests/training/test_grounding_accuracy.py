"""The accuracy of exported grounding models on held-out videos."""

from itertools import batched, product
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import RANDOM_WORD_VECTORS
from tests.training.helpers import (
    assert_int8_preserves_accuracy,
    score_synthetic_dataset,
    train_and_score,
)
from tvdeploy.data.reading import read_labels
from tvdeploy.data.synthetic_datasets import write_grounding_dataset
from tvdeploy.evaluation import evaluate
from tvdeploy.evaluation.matching import compute_iou_matrix
from tvdeploy.evaluation.metrics import compute_scores
from tvdeploy.runtime import load
from tvdeploy.runtime.model import InferenceOptions


def score_mismatched_videos(model_directory, features, truth):
    """Ground each video's sentences in the next video.

    Returns:
        The resulting `miou`, and the `auc` with which the top score detects the matching video.
    """
    model, labels = load(model_directory), read_labels(truth)
    names, predictions, matched_scores, mismatched_scores = list(labels.videos), {}, [], []
    for name, other_name in zip(names, names[1:] + names[:1], strict=True):
        queries = labels.list_queries(name)
        rows, other_rows = (np.load(features / f"{key}.npy") for key in (name, other_name))
        options = InferenceOptions(row_seconds=model.row_seconds * len(rows) / len(other_rows))
        predictions[name] = model.predict_segments(other_rows, queries, options)
        matched_scores += [moments[0].score for moments in model.ground(rows, queries)]
        mismatched_scores += [moments[0].score for moments in model.ground(other_rows, queries)]
    miou = compute_scores(labels, predictions).metrics["mIoU"]
    auc = np.greater.outer(matched_scores, mismatched_scores).mean()
    print("mismatched videos: mIoU", miou, "AUC", auc)
    return SimpleNamespace(miou=miou, auc=auc)


@pytest.fixture(scope="module")
def synthetic_mismatch(get_model):
    model = get_model("grounding")
    return score_mismatched_videos(model.directory, model.features, model.truth)


def test_default_learns_synthetic_sentences(get_model):
    model = get_model("grounding")
    assert (
        evaluate(model.truth, features=model.features, model=model.directory).metrics["mIoU"] > 80
    )


def test_default_depends_on_video_content(synthetic_mismatch):
    assert synthetic_mismatch.miou < 35


def test_default_scores_matching_video_higher(synthetic_mismatch):
    assert synthetic_mismatch.auc > 0.8


@pytest.mark.slow
def test_default_locates_short_moments_in_long_videos(tmp_path):
    write_grounding_dataset(tmp_path, row_count=1200, length_range=(15, 40))
    assert (
        score_synthetic_dataset(tmp_path, "sentences.json", set=RANDOM_WORD_VECTORS)["R1@0.7"] > 70
    )


@pytest.fixture(scope="module")
def charades(charades_data):
    """The data arguments of `train_and_score`."""
    return {
        "features": charades_data / "features",
        "labels": charades_data / "train.json",
        "truth": charades_data / "val.json",
        "row_seconds": 1,
    }


@pytest.fixture(scope="module")
def charades_runs(charades, tmp_path_factory):
    """The default recipe's results for three seeds."""
    runs = []
    for seed in range(3):
        directory = tmp_path_factory.mktemp("charades")
        metrics = train_and_score(**charades, model=directory, seed=seed)
        mismatch = score_mismatched_videos(directory, charades["features"], charades["truth"])
        runs.append(SimpleNamespace(directory=directory, metrics=metrics, mismatch=mismatch))
    return runs


@pytest.mark.slow
@pytest.mark.parametrize(("metric_name", "minimum"), [("R1@0.5", 44), ("R1@0.7", 26), ("mIoU", 43)])
def test_default_reaches_mean_accuracy_on_charades(charades_runs, metric_name, minimum):
    assert np.mean([run.metrics[metric_name] for run in charades_runs]) >= minimum


@pytest.mark.slow
def test_default_depends_on_video_content_on_charades(charades_runs):
    assert min(run.metrics["mIoU"] - run.mismatch.miou for run in charades_runs) >= 6


@pytest.mark.slow
def test_default_scores_matching_video_higher_on_charades(charades_runs):
    assert min(run.mismatch.auc for run in charades_runs) >= 0.7


@pytest.mark.slow
def test_default_finds_short_moments_in_joined_charades(charades, charades_runs):
    videos, hits, lengths = list(read_labels(charades["truth"]).videos.items()), [], []
    for run, batch in product(charades_runs, batched(videos, 20, strict=False)):
        arrays = [np.load(charades["features"] / f"{name}.npy") for name, _ in batch]
        offsets = np.cumsum([0, *map(len, arrays)])
        queries = [(q, offsets[i]) for i, (_, video) in enumerate(batch) for q in video.annotations]
        results = load(run.directory).ground(
            np.vstack(arrays), [query.label for query, _ in queries]
        )
        for (query, offset), moments in zip(queries, results, strict=True):
            hits.append(
                compute_iou_matrix(moments, [(query.start + offset, query.end + offset)]).max()
                >= 0.3
            )
            lengths.append(moments[0].end - moments[0].start)
    print("R5@0.3", 100 * np.mean(hits), "median length", np.median(lengths))
    assert np.mean(hits) > 0.35
    assert np.median(lengths) < 16


@pytest.mark.slow
def test_int8_preserves_accuracy_on_charades(charades, charades_runs):
    assert_int8_preserves_accuracy(
        charades_runs[-1].directory, charades["features"], charades["truth"]
    )


@pytest.mark.slow
def test_paper_reaches_mean_accuracy_on_charades(charades, tmp_path):
    overrides = {"hidden": 256, "heads": 2, "cells": 16, "learning_rate": 4e-3, "epochs": 6}
    options = {"model": tmp_path, "recipe": "paper", "preset": "charades", "set": overrides}
    assert (
        np.mean([train_and_score(**charades, **options, seed=seed)["mIoU"] for seed in range(3)])
        >= 36
    )
