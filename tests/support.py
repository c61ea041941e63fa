"""Constants and helpers that several test modules share."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tvdeploy.data.synthetic_datasets import ROW_SECONDS
from tvdeploy.runtime.records import compute_digest
from tvdeploy.training import train

PROJECT_ROOT = Path(__file__).parent.parent
CLI_COMMAND = [sys.executable, "-P", "-c", "from tvdeploy.cli.main import main; main()"]
RANDOM_WORD_VECTORS = {"word_vectors": "random"}
# The `train` options of each small test model.
RECIPE_OPTIONS = {
    "localization": {"epochs": 12},
    "localization-paper": {
        "recipe": "paper",
        "preset": "gtea",
        "epochs": 2,
        "set": {"gate_steps": 400, "min_score": 0, "detector_share": 1},
    },
    "grounding": {"epochs": 8, "set": RANDOM_WORD_VECTORS},
    "grounding-paper": {
        "recipe": "paper",
        "preset": "charades",
        "epochs": 2,
        "set": {**RANDOM_WORD_VECTORS, "hidden": 64, "heads": 2},
    },
}


def train_on_dataset(data_directory, model_directory, labels=None, **options):
    candidates = (data_directory / "clicks.csv", data_directory / "sentences.json")
    labels = labels or next(filter(Path.exists, candidates))
    return train(data_directory / "features", labels, ROW_SECONDS, model=model_directory, **options)


def run_cli_process(*arguments, **options):
    command = [*CLI_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def run_cli_without_modules(module_names, *arguments):
    """Run a command in a process that cannot import `module_names`."""
    script = f"import sys; sys.modules.update(dict.fromkeys({module_names!r})); {CLI_COMMAND[-1]}"
    command = [*CLI_COMMAND[:-1], script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def concatenate_videos(data_directory, video_count=6):
    paths = sorted((data_directory / "features").iterdir())[:video_count]
    return np.concatenate([np.load(path) for path in paths])


def assert_segments_close(actual, expected, row_seconds=ROW_SECONDS, tolerance=1e-3):
    """Assert equal labels, and scores and times in rows that are within `tolerance`."""

    def get_sort_key(segment):
        return segment.label, round(segment.start + segment.end, 1), -segment.score

    assert expected, "there is nothing to compare"
    actual, expected = sorted(actual, key=get_sort_key), sorted(expected, key=get_sort_key)
    assert [segment.label for segment in actual] == [segment.label for segment in expected]
    for pair in zip(actual, expected, strict=True):
        first, second = pair
        time_error = max(abs(first.start - second.start), abs(first.end - second.end))
        assert time_error <= tolerance * row_seconds, pair
        assert abs(first.score - second.score) < tolerance, pair


def snapshot_directory(directory):
    """Return the content of every file but the lock."""
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def rewrite_manifest(model_directory, modify_body):
    """Modify a manifest's JSON, and store a valid checksum."""
    path = model_directory / "manifest.json"
    body = json.loads(path.read_text())
    del body["checksum"]
    modify_body(body)
    path.write_text(json.dumps({**body, "checksum": compute_digest(body)}))


@contextmanager
def start_server(*arguments, **options):
    """Run a command that listens on a free port of 127.0.0.1, and yield its process and URL."""
    command = [*CLI_COMMAND, *map(str, arguments), "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            line = next(line for line in process.stderr if "listening on" in line)
            threading.Thread(
                target=sys.stderr.writelines, args=[process.stderr], daemon=True
            ).start()
            yield process, line.split()[-1]
        finally:
            process.terminate()
            process.wait(30)


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def start_local_cluster(worker_count):
    """Start a scheduler and workers that listen only on 127.0.0.1."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
