"""Helpers that train, interrupt and score models."""

from dataclasses import replace

import pytest

from tests.support import train_on_dataset
from tvdeploy.data.synthetic_datasets import ROW_SECONDS
from tvdeploy.evaluation import evaluate
from tvdeploy.export import export
from tvdeploy.training import train
from tvdeploy.training.checkpoint import Checkpoint


def train_until_first_checkpoint(data_directory, model_directory, **options):
    save_state = Checkpoint.save_state

    def save_and_interrupt(*arguments):
        save_state(*arguments)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save_state", save_and_interrupt)
        train_on_dataset(data_directory, model_directory, **options)


def locate_in_rows(model, rows):
    """Return segments whose times are row indices."""
    return replace(model, row_seconds=1.0).locate(rows)


def train_and_score(features, labels, truth, row_seconds, model, truth_subset=None, **options):
    """Train and export the directory `model`, and print and return its metrics on `truth`."""
    train(features, labels, row_seconds, model=model, overwrite=True, **options)
    export(model)
    metrics = evaluate(truth, subset=truth_subset, features=features, model=model).metrics
    print(options, {name: round(value, 1) for name, value in metrics.items()})
    return metrics


def score_synthetic_dataset(directory, label_file="clicks.csv", **options):
    """Call `train_and_score` on a synthetic data set. The model is `directory / "model"`."""
    paths = (directory / name for name in ("features", label_file, "truth.json"))
    return train_and_score(*paths, ROW_SECONDS, directory / "model", **options)


def assert_int8_preserves_accuracy(model, features, truth):
    report = export(model, precision="int8", val=truth).report.network
    fp32_score, int8_score = (
        evaluate(truth, features=features, model=model, precision=precision).primary_score
        for precision in ("fp32", "int8")
    )
    print("fp32", fp32_score, "int8", int8_score, report)
    assert fp32_score - int8_score <= 0.5
    assert report.reduced_mac_fraction >= 0.8
