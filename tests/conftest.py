"""Small synthetic data sets and the models trained on them, created once per test run."""

import os
import shutil
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings

from tests.support import RECIPE_OPTIONS, train_on_dataset
from tests.video.synthetic_videos import write_shapes_video, write_tiny_backbone
from tvdeploy.cli.main import run_command
from tvdeploy.data.synthetic_datasets import write_grounding_dataset, write_localization_dataset
from tvdeploy.export import export
from tvdeploy.training import train

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
CHROMIUM_FLAGS = (
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"),
    *("disable-component-update", "disable-sync", "window-size=1366,860"),
)


@dataclass(frozen=True)
class TrainedModel:
    """A model with an fp32 export, its data, and one held-out input."""

    directory: Path
    data_directory: Path
    input_path: Path
    queries: list[str] | None = None

    @property
    def features(self):
        return self.data_directory / "features"

    @property
    def truth(self):
        return self.data_directory / "truth.json"


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """A directory that the worker processes of one test run share."""
    directory = tmp_path_factory.getbasetemp()
    return directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory


@pytest.fixture(scope="session")
def create_shared_directory(shared_directory):
    """Returns a function that fills a named directory once for all workers, and returns it."""

    def create_directory(name, write_files):
        directory = shared_directory / name
        with FileLock(f"{directory}.lock"):
            if not (marker_path := directory.with_suffix(".complete")).exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                write_files(directory)
                marker_path.touch()
        return directory

    return create_directory


@pytest.fixture(scope="session")
def localization_dataset(create_shared_directory):
    write_files = partial(write_localization_dataset, train_count=16, test_count=6, width=32)
    return create_shared_directory("localization-data", write_files)


@pytest.fixture(scope="session")
def grounding_dataset(create_shared_directory):
    write_files = partial(write_grounding_dataset, train_count=100, test_count=12, width=32)
    return create_shared_directory("grounding-data", write_files)


@pytest.fixture(scope="session")
def get_model(localization_dataset, grounding_dataset, create_shared_directory):
    """Returns the model of a key of `RECIPE_OPTIONS`. Tests must not modify it."""

    @cache
    def train_model(recipe_name):
        is_grounding = recipe_name.startswith("grounding")
        data_directory = grounding_dataset if is_grounding else localization_dataset

        def write_model(directory):
            train_on_dataset(data_directory, directory, **RECIPE_OPTIONS[recipe_name])
            export(directory)

        directory = create_shared_directory(recipe_name, write_model)
        queries = ["someone opens the door", "a person feeds the cat"] if is_grounding else None
        input_path = max((data_directory / "features").iterdir())
        return TrainedModel(directory, data_directory, input_path, queries)

    return train_model


@pytest.fixture
def copy_model(get_model, tmp_path):
    """Like `get_model`, with a private copy of the model directory."""

    def create_copy(recipe_name):
        model = get_model(recipe_name)
        return replace(model, directory=shutil.copytree(model.directory, tmp_path / recipe_name))

    return create_copy


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    return str(write_tiny_backbone(tmp_path_factory.mktemp("tiny")))


@pytest.fixture(scope="session")
def shared_video_model(tiny_backbone, tmp_path_factory):
    """A model with a backbone. Its data is videos/, videos-features/ and labels.csv."""
    root, rng = tmp_path_factory.mktemp("video-model"), np.random.default_rng(0)
    (root / "videos").mkdir()
    lines = ["video,start,end,label,subset"]
    for index in range(6):
        subset = "val" if index == 5 else "train"
        actions = write_shapes_video(root / f"videos/take{index}.mp4", rng)
        lines += [f"take{index},{start},{end},{label},{subset}" for start, end, label in actions]
    (root / "labels.csv").write_text("\n".join(lines))
    options = {"model": root / "model", "subset": "train", "backbone": tiny_backbone}
    train(root / "videos", root / "labels.csv", **options)
    export(root / "model")
    return TrainedModel(root / "model", root, root / "videos/take5.mp4")


@pytest.fixture
def video_model(shared_video_model, tmp_path):
    """Like `shared_video_model`, with a private copy of the model directory."""
    directory = shutil.copytree(shared_video_model.directory, tmp_path / "video-model")
    return replace(shared_video_model, directory=directory)


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty working directory, checks its status, and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run_arguments(*arguments, status=0):
        capsys.readouterr()
        actual_status = run_command([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert actual_status == status, output.err
        return output

    return run_arguments


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from selenium import webdriver

    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (*CHROMIUM_FLAGS, f"user-data-dir={tmp_path_factory.mktemp('profile')}"):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def _get_data_directory(variable_name):
    if not os.environ.get(variable_name):
        pytest.skip(f"{variable_name} is not set")
    return Path(os.environ[variable_name])


@pytest.fixture(scope="session")
def real_data():
    return _get_data_directory("TVDEPLOY_DATA")


@pytest.fixture(scope="session")
def charades_data():
    return _get_data_directory("TVDEPLOY_CHARADES")
