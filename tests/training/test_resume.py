import shutil
from functools import partial
from types import SimpleNamespace
from unittest.mock import call, patch

import pytest

from tests.support import RECIPE_OPTIONS, train_on_dataset
from tests.training.helpers import train_until_first_checkpoint
from tvdeploy.runtime import TvdeployError, load
from tvdeploy.runtime.model_store import read_manifest
from tvdeploy.training import trainer


@pytest.fixture(scope="module", params=RECIPE_OPTIONS)
def shared_interrupted_run(get_model, tmp_path_factory, request):
    """A copy of the model `original`, whose retraining was interrupted after one epoch."""
    original, options = get_model(request.param), RECIPE_OPTIONS[request.param]
    directory = shutil.copytree(original.directory, tmp_path_factory.mktemp("resume") / "model")
    train_until_first_checkpoint(original.data_directory, directory, overwrite=True, **options)
    return original, directory, options


@pytest.fixture
def interrupted_run(shared_interrupted_run, tmp_path):
    original, shared_directory, options = shared_interrupted_run
    directory = shutil.copytree(shared_directory, tmp_path / "model")
    train_model = partial(train_on_dataset, original.data_directory, directory, **options)
    return SimpleNamespace(original=original, directory=directory, train_model=train_model)


def test_interrupted_run_preserves_previous_model(interrupted_run):
    original = interrupted_run.original
    actual, expected = (
        load(directory).predict_segments(original.input_path, original.queries)
        for directory in (interrupted_run.directory, original.directory)
    )
    assert actual == expected


def test_train_rejects_unfinished_run_without_resume(interrupted_run):
    with pytest.raises(TvdeployError, match="unfinished run; pass resume=True"):
        interrupted_run.train_model()


def test_resume_rejects_other_options(interrupted_run):
    with pytest.raises(TvdeployError, match="other data or options"):
        interrupted_run.train_model(resume=True, seed=1)


def test_resumed_run_matches_uninterrupted_run(interrupted_run):
    expected = read_manifest(interrupted_run.original.directory)
    with patch.object(trainer, "seed_epoch", wraps=trainer.seed_epoch) as seed_epoch:
        actual = interrupted_run.train_model(resume=True)
    assert seed_epoch.call_args_list[0] == call(0, 2)  # The first epoch is not repeated.
    assert (actual.trained.files, actual.task) == (expected.trained.files, expected.task)
