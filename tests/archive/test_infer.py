import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from distributed import Client

from tests.support import (
    CLI_COMMAND,
    assert_segments_close,
    concatenate_videos,
    start_local_cluster,
)
from tvdeploy.archive import infer
from tvdeploy.archive.executor import map_tasks
from tvdeploy.export import export
from tvdeploy.runtime import TvdeployError, load
from tvdeploy.training import train


@pytest.fixture(scope="module")
def two_modality_directory(localization_dataset, tmp_path_factory):
    """Contains rgb/ and flow/, each with half of the columns, and a model/ trained on both."""
    root = tmp_path_factory.mktemp("modalities")
    for modality, columns in (("rgb", slice(16)), ("flow", slice(16, None))):
        (root / modality).mkdir()
        for path in (localization_dataset / "features").iterdir():
            np.save(root / modality / path.name, np.load(path)[:, columns])
    labels = localization_dataset / "clicks.csv"
    train([root / "rgb", root / "flow"], labels, 0.5, model=root / "model", epochs=4)
    export(root / "model")
    return root


@pytest.mark.parametrize("recipe_name", ["localization", "grounding"])
def test_infer_on_directory_equals_per_file_predictions(get_model, recipe_name):
    model = get_model(recipe_name)
    loaded_model = load(model.directory, threads=1)
    expected = [
        (path.stem, loaded_model.predict_segments(path, model.queries))
        for path in sorted(model.features.iterdir())
    ]
    actual = infer(model.features, model.queries, model=model.directory).results
    assert list(actual.items()) == expected


def test_infer_rejects_duplicate_video_name(get_model, tmp_path):
    model = get_model("localization")
    with pytest.raises(TvdeployError, match="both video"):
        infer([model.input_path, shutil.copy(model.input_path, tmp_path)], model=model.directory)


def test_infer_fails_only_videos_without_row_seconds(get_model, tmp_path):
    model, row_seconds_path = get_model("localization"), tmp_path / "row_seconds.json"
    row_seconds_path.write_text(json.dumps({model.input_path.stem: 0.5}))
    paths = model.features.glob("*.npy")
    result = infer(paths, model=model.directory, row_seconds=row_seconds_path)
    assert list(result.results) == [model.input_path.stem]
    assert len(result.failures) == 21


def test_infer_concatenates_modalities(get_model, two_modality_directory, monkeypatch):
    monkeypatch.chdir(two_modality_directory)
    input_path = get_model("localization").input_path
    actual = infer(["rgb", "flow"]).results[input_path.stem]
    assert_segments_close(actual, load().locate(input_path))


def test_infer_rejects_reordered_modalities(two_modality_directory, run_cli, monkeypatch):
    monkeypatch.chdir(two_modality_directory)
    assert "order of training" in run_cli("infer", "flow", "rgb", status=2).err


def test_cluster_output_equals_local_output_after_worker_is_killed(get_model, tmp_path):
    model, file_count = get_model("localization"), 80
    rows = np.tile(concatenate_videos(model.data_directory), (8, 1))
    for index in range(file_count):
        np.save(tmp_path / f"{index:02}.npy", rows[index * 37 :])
    local_output, cluster_output = tmp_path / "local.jsonl", tmp_path / "cluster.jsonl"
    infer(tmp_path, model=model.directory, output=local_output)

    def has_first_result():
        return cluster_output.exists() and cluster_output.stat().st_size > 0

    command = [*CLI_COMMAND, "infer", tmp_path, "--model", model.directory]
    with start_local_cluster(2) as cluster, Client(cluster) as client:
        worker_pid = min(client.run(os.getpid).values())
        command += ["--output", cluster_output, "--cluster", cluster.scheduler_address]
        with subprocess.Popen(command) as process:
            while process.poll() is None and not has_first_result():
                time.sleep(0.002)
            os.kill(worker_pid, signal.SIGKILL)
            assert cluster_output.read_text().count("\n") < file_count
        assert process.returncode == 0
    assert cluster_output.read_text() == local_output.read_text()


def test_cluster_without_tvdeploy_gives_clear_error(get_model):
    model = get_model("localization")
    with start_local_cluster(1) as cluster, Client(cluster) as client:
        client.run(exec, "import sys; sys.modules['tvdeploy'] = None")
        with pytest.raises(TvdeployError, match="cannot import tvdeploy"):
            infer(model.input_path, model=model.directory, cluster=cluster.scheduler_address)


@pytest.mark.slow
def test_lost_scheduler_gives_clear_error():
    with start_local_cluster(1) as cluster:
        results = map_tasks(time.sleep, [0, 60], 1, cluster.scheduler_address)
        next(results)
        cluster.sync(cluster.scheduler.close)
        with pytest.raises(TvdeployError, match="lost the Dask scheduler"):
            next(results)
