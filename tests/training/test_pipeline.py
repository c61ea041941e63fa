"""`train`: existing models, seeds, validation, and invalid options."""

import re
import shutil

import numpy as np
import pytest

from tests.support import RECIPE_OPTIONS, snapshot_directory, train_on_dataset
from tvdeploy.evaluation import evaluate
from tvdeploy.export import export
from tvdeploy.runtime import TvdeployError, load
from tvdeploy.training import train


@pytest.mark.parametrize("resume", [False, True])
def test_train_does_not_replace_model_without_overwrite(copy_model, resume):
    model = copy_model("localization")
    expected = snapshot_directory(model.directory)
    with pytest.raises(TvdeployError, match="overwrite=True"):
        train_on_dataset(model.data_directory, model.directory, epochs=1, resume=resume)
    assert snapshot_directory(model.directory) == expected


def test_resume_leaves_finished_run_unchanged(copy_model):
    model = copy_model("localization")
    expected = snapshot_directory(model.directory)
    train_on_dataset(
        model.data_directory, model.directory, resume=True, **RECIPE_OPTIONS["localization"]
    )
    assert snapshot_directory(model.directory) == expected


@pytest.fixture(scope="module")
def overwritten_directory(get_model, tmp_path_factory):
    model = get_model("localization")
    directory = shutil.copytree(model.directory, tmp_path_factory.mktemp("overwrite") / "model")
    (directory / "notes.txt").write_text("a user's file")
    train_on_dataset(model.data_directory, directory, epochs=1, overwrite=True)
    return directory


def test_overwrite_deletes_only_previous_artifacts(overwritten_directory):
    names = sorted(path.name for path in snapshot_directory(overwritten_directory))
    assert names == ["manifest.json", "notes.txt", "weights.safetensors"]


def test_overwritten_model_has_no_exports(overwritten_directory):
    with pytest.raises(TvdeployError, match="has not been exported"):
        load(overwritten_directory)


def test_weights_depend_on_seed(localization_dataset, tmp_path):
    first, second = (
        train_on_dataset(localization_dataset, tmp_path / str(seed), epochs=1, seed=seed)
        for seed in (1, 2)
    )
    assert first.trained.files != second.trained.files


def test_train_keeps_epoch_with_best_validation_score(localization_dataset, tmp_path, caplog):
    truth, features = localization_dataset / "truth.json", localization_dataset / "features"
    with caplog.at_level("INFO"):
        train_on_dataset(
            localization_dataset, tmp_path, epochs=5, val=truth, set={"learning_rate": 0.03}
        )
    best_map = max(map(float, re.findall(r"loss [\d.]+, validation mAP ([\d.]+)", caplog.text)))
    export(tmp_path)
    actual_map = evaluate(truth, features=features, model=tmp_path).metrics["mAP"]
    assert actual_map == pytest.approx(best_map, abs=0.06)


def test_train_validates_on_clicks_with_f1(localization_dataset, tmp_path, caplog):
    header, *lines = (localization_dataset / "clicks.csv").read_text().splitlines()
    lines = [f"{line},{'val' if line >= 'video12' else 'train'}" for line in lines]
    (tmp_path / "split.csv").write_text("\n".join([f"{header},subset", *lines]))
    options = {"labels": tmp_path / "split.csv", "subset": "train", "val_subset": "val"}
    with caplog.at_level("INFO"):
        train_on_dataset(localization_dataset, tmp_path / "model", epochs=5, **options)
    assert "validation F1" in caplog.text
    assert float(re.search(r"kept epoch \d+, validation score ([\d.]+)", caplog.text)[1]) > 80


@pytest.mark.parametrize("recipe_name", RECIPE_OPTIONS)
def test_single_constant_row_gives_exportable_model(tmp_path, recipe_name):
    np.save(tmp_path / "a.npy", np.zeros((1, 3), np.float32))
    table = "video,start,end,sentence\na,0,1,he sits" if "grounding" in recipe_name else "a,0.5,x"
    (tmp_path / "a.csv").write_text(table)
    options = RECIPE_OPTIONS[recipe_name] | {"epochs": 1}
    train(tmp_path, tmp_path / "a.csv", 1, model=tmp_path / "model", **options)
    assert export(tmp_path / "model").name == "onnx-fp32"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": {"hiden": 3}}, "Did you mean 'hidden'"),
        ({"set": {"window": "4"}}, "odd"),
        ({"set": {"dropout": "lots"}}, "dropout"),
        ({"epochs": 0}, "epochs"),
        ({"preset": "gtea"}, "recipe='paper'"),
        ({"recipe": "paper", "preset": "tacos"}, "thumos, beoid, gtea"),
        ({"simulate_clicks": "uniform"}, "simulate_clicks needs segments"),
        ({"set": {"learning_rate": 1e9}}, "diverged"),
    ],
)
def test_train_rejects_invalid_option(localization_dataset, tmp_path, options, message):
    with pytest.raises(TvdeployError, match=message):
        train_on_dataset(localization_dataset, tmp_path, **options)
