"""File objects, batches, forked workers and process pools."""

import io
import json
import multiprocessing
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import httpx
import numpy as np
import pytest

from tests.support import assert_segments_close, train_on_dataset
from tvdeploy.export import export
from tvdeploy.runtime import load
from tvdeploy.runtime.errors import InputError, ModelError

WSGI_MODULE = """
import json, os
from tvdeploy.runtime import load
model = load({directory!r}, threads=2)
model.locate({path!r})
def application(environ, start_response):
    start_response("200 OK", [])
    return [json.dumps([os.getpid(), len(model.locate({path!r}))]).encode()]
"""


@pytest.fixture(scope="module")
def trained(get_model):
    return get_model("localization")


@pytest.mark.parametrize("repeat_count", [1, 30])
def test_locate_reads_npy_file_object(trained, repeat_count):
    model, rows = load(trained.directory), np.tile(np.load(trained.input_path), (repeat_count, 1))
    np.save(file := io.BytesIO(), rows)
    file.seek(0)
    assert_segments_close(model.locate(file), model.locate(rows))


def test_locate_reads_video_file_object(shared_video_model):
    model = load(shared_video_model.directory)
    with shared_video_model.input_path.open("rb") as file:
        assert_segments_close(model.locate(file), model.locate(shared_video_model.input_path))


@pytest.mark.parametrize("recipe_name", ["localization", "localization-paper"])
def test_locate_batch_equals_separate_calls(get_model, recipe_name):
    model, paths = (
        load(get_model(recipe_name).directory),
        sorted(get_model(recipe_name).features.iterdir()),
    )
    inputs = [
        paths[0],
        *(np.load(path)[3 * index : 1 + 20 * index] for index, path in enumerate(paths)),
    ]
    inputs += [inputs[5].repeat(12, 0)[:500], inputs[9].repeat(9, 0)]
    actual, expected = model.locate_batch(inputs), [model.locate(value) for value in inputs]
    assert [*map(len, actual)] == [*map(len, expected)]
    for pair in zip(actual, expected, strict=True):
        if pair[1]:
            assert_segments_close(*pair)


def test_locate_batch_error_names_index(trained):
    with pytest.raises(InputError, match="^input 1: "):
        load(trained.directory).locate_batch([trained.input_path, np.zeros((4, 3))])


def test_model_is_pickled_into_process_pool(trained):
    model = load(trained.directory)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert executor.submit(model.locate, trained.input_path).result() == model.locate(
            trained.input_path
        )


@pytest.mark.slow
def test_pickle_of_retrained_model_is_rejected(copy_model):
    model = copy_model("localization")
    content = pickle.dumps(load(model.directory))
    train_on_dataset(model.data_directory, model.directory, epochs=1, overwrite=True)
    export(model.directory)
    with pytest.raises(ModelError, match="trained again"):
        pickle.loads(content)


def test_preloaded_model_survives_gunicorn_worker_recycling(shared_video_model, tmp_path):
    directory, path = str(shared_video_model.directory), str(shared_video_model.input_path)
    (tmp_path / "service.py").write_text(WSGI_MODULE.format(directory=directory, path=path))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = (
            "--preload",
            "--max-requests=1",
            "--no-control-socket",
            f"--bind=fd://{listener.fileno()}",
        )
        with subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *flags, "service:application"],
            cwd=tmp_path,
            pass_fds=[listener.fileno()],
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                results = [
                    json.loads(httpx.get(url, timeout=25, trust_env=False).text) for _ in range(3)
                ]
            finally:
                process.terminate()
                log = process.communicate(timeout=20)[1]
    process_ids, segment_counts = zip(*results, strict=True)
    assert len(set(process_ids)) == 3
    assert set(segment_counts) == {len(load(directory).locate(path))}
    assert "ERROR" not in log
