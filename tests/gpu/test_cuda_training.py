import pytest
import torch

from tests.support import RECIPE_OPTIONS, train_on_dataset
from tests.training.helpers import train_until_first_checkpoint
from tvdeploy.evaluation import evaluate
from tvdeploy.export import export
from tvdeploy.runtime.model_store import read_manifest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU"),
]


@pytest.fixture(scope="module", params=RECIPE_OPTIONS)
def cuda_runs(localization_dataset, grounding_dataset, tmp_path_factory, request):
    """The model directories of a resumed run and of an uninterrupted one."""
    data_directory = grounding_dataset if "grounding" in request.param else localization_dataset
    options = {
        "device": "cuda",
        "val": data_directory / "truth.json",
        **RECIPE_OPTIONS[request.param],
    }
    resumed, uninterrupted = map(tmp_path_factory.mktemp, ["resumed", "uninterrupted"])
    train_on_dataset(data_directory, uninterrupted, **options)
    train_until_first_checkpoint(data_directory, resumed, **options)
    train_on_dataset(data_directory, resumed, resume=True, **options)
    return resumed, uninterrupted


def test_resumed_cuda_run_matches_uninterrupted_run(cuda_runs):
    actual, expected = map(read_manifest, cuda_runs)
    assert (actual.trained.files, actual.task) == (expected.trained.files, expected.task)


def test_model_trained_on_cuda_is_exportable(cuda_runs):
    resumed, _ = cuda_runs
    assert export(resumed).name == "onnx-fp32"


@pytest.mark.parametrize("recipe_name", ["localization", "grounding"])
def test_cuda_training_reaches_cpu_accuracy(get_model, tmp_path, recipe_name):
    cpu_model = get_model(recipe_name)
    train_on_dataset(
        cpu_model.data_directory, tmp_path, device="cuda", **RECIPE_OPTIONS[recipe_name]
    )
    export(tmp_path)
    cpu_score, cuda_score = (
        evaluate(cpu_model.truth, features=cpu_model.features, model=directory).primary_score
        for directory in (cpu_model.directory, tmp_path)
    )
    assert cuda_score > cpu_score - 3
