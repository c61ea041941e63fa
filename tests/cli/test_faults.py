"""SIGKILL, SIGINT, full disks, closed pipes and concurrent commands, in real processes."""

import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

from tests.support import CLI_COMMAND, assert_segments_close, run_cli_process, snapshot_directory
from tvdeploy.export import export
from tvdeploy.runtime import load
from tvdeploy.runtime.model_store import read_manifest
from tvdeploy.training.checkpoint import Checkpoint

# The first argument is the number of writes to allow, and the last is the model directory.
KILL_BEFORE_WRITE_SCRIPT = """
import os, signal, sys
remaining_count, model_directory = int(sys.argv.pop(1)), sys.argv[-1]
WRITE_EVENTS = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "shutil.rmtree")
def count_write(event, arguments):
    global remaining_count
    opens_for_writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    is_write = opens_for_writing or event in WRITE_EVENTS
    if is_write and str(arguments[0]).startswith(model_directory):
        remaining_count -= 1
        if remaining_count < 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count_write)
from tvdeploy.cli.main import main
main()
"""


@pytest.fixture
def model(copy_model):
    return copy_model("localization")


def build_train_argv(model, *options):
    labels = model.data_directory / "clicks.csv"
    argv = ["train", "--features", model.features, "--labels", labels, "--row-seconds", 0.5]
    return list(map(str, [*argv, "--epochs", 3, *options, "--model", model.directory]))


def run_until_write(write_index, argv):
    """Run a command that is killed before write `write_index`, and return its exit status."""
    command = [sys.executable, "-P", "-c", KILL_BEFORE_WRITE_SCRIPT, str(write_index), *argv]
    return subprocess.run(command, capture_output=True).returncode


def locate_segments(model, **load_options):
    return load(model.directory, **load_options).locate(model.input_path)


def read_trained_digests(model):
    return read_manifest(model.directory).trained.files


def assert_fails_on_file_size_limit(argv, max_bytes):
    set_limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
    process = run_cli_process(*argv, preexec_fn=set_limit)
    assert process.returncode == 2, process.stderr
    assert "Traceback" not in process.stderr
    assert "too large" in process.stderr


@pytest.mark.slow
def test_train_recovers_from_kill_before_each_write(get_model, model, run_cli):
    original_segments = locate_segments(model)
    run_cli(*build_train_argv(model, "--overwrite"))
    expected_digests = read_trained_digests(model)
    for write_index in itertools.count():
        shutil.rmtree(model.directory)
        shutil.copytree(get_model("localization").directory, model.directory)
        status = run_until_write(write_index, build_train_argv(model, "--overwrite"))
        if status != -signal.SIGKILL:
            break
        is_committed = read_trained_digests(model) == expected_digests
        if not is_committed:
            assert locate_segments(model) == original_segments
        can_resume = is_committed or Checkpoint(model.directory).run_digest
        run_cli(*build_train_argv(model, "--resume" if can_resume else "--overwrite"))
        assert read_trained_digests(model) == expected_digests
    assert status == 0
    assert write_index > 15


@pytest.mark.slow
def test_train_resumed_after_random_kills_equals_uninterrupted_run(model, run_cli):
    rng, kill_count = random.Random(0), 0
    options = ["--epochs", 40, "--val", model.truth]
    run_cli(*build_train_argv(model, *options, "--overwrite"))
    expected_digests = read_trained_digests(model)
    shutil.rmtree(model.directory)
    command = [*CLI_COMMAND, *build_train_argv(model, *options, "--resume")]
    while not (model.directory / "manifest.json").exists():
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            process.stderr.readline()
            time.sleep(rng.uniform(0.2, 2.5) + 0.1 * kill_count)
            process.kill()
        kill_count += 1
    assert read_trained_digests(model) == expected_digests


@pytest.mark.slow
def test_export_recovers_from_kill_before_each_write(model):
    expected = locate_segments(model)
    for write_index in itertools.count():
        status = run_until_write(write_index, ["export", "--model", str(model.directory)])
        assert locate_segments(model) == expected
        export(model.directory)
        assert len(snapshot_directory(model.directory)) == 4  # No temporary file remains.
        if status != -signal.SIGKILL:
            break
    assert status == 0
    assert write_index > 10


@pytest.mark.parametrize(
    "max_bytes",
    [
        pytest.param(100, marks=pytest.mark.slow),
        100_000,
        pytest.param(600_000, marks=pytest.mark.slow),
    ],
)
def test_train_recovers_from_full_disk(model, run_cli, max_bytes):
    expected = locate_segments(model)
    assert_fails_on_file_size_limit(build_train_argv(model, "--overwrite"), max_bytes)
    assert locate_segments(model) == expected
    run_cli(*build_train_argv(model, "--resume"))


@pytest.mark.parametrize("max_bytes", [pytest.param(100, marks=pytest.mark.slow), 100_000])
def test_export_preserves_model_on_full_disk(model, max_bytes):
    expected = locate_segments(model)
    assert_fails_on_file_size_limit(["export", "--model", model.directory], max_bytes)
    assert locate_segments(model) == expected


@pytest.mark.slow
def test_model_stays_loadable_during_concurrent_exports(model):
    expected = locate_segments(model)
    command = [*CLI_COMMAND, "export", "--model", model.directory, "--precision"]
    for _ in range(3):
        processes = [
            subprocess.Popen([*command, precision], stderr=subprocess.PIPE, text=True)
            for precision in ("fp32", "fp16", "fp32")
        ]
        while any(process.poll() is None for process in processes):
            assert_segments_close(locate_segments(model, precision="fp32", threads=1), expected)
        for process in processes:
            _, stderr = process.communicate()
            assert process.returncode == 0 or "another tvdeploy command" in stderr, stderr
        assert any(process.returncode == 0 for process in processes)


def test_sigint_exits_with_status_130_and_no_message(model):
    command = [*CLI_COMMAND, *build_train_argv(model, "--epochs", 5000, "--overwrite")]
    # A shell's background job inherits SIG_IGN.
    reset_handler = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=reset_handler
    ) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert process.stderr.read().strip() == ""
    assert locate_segments(model)


def test_train_prints_nothing_at_interpreter_exit(model):
    process = run_cli_process(*build_train_argv(model, "--overwrite", "--epochs", 1))
    assert process.returncode == 0, process.stderr
    assert process.stderr.splitlines()[-1].startswith("next: tvdeploy export")


@pytest.mark.parametrize("is_buffered", [False, True])
@pytest.mark.parametrize("is_directory_input", [False, True])
def test_closed_pipe_exits_with_status_1_and_no_message(
    get_model, monkeypatch, is_directory_input, is_buffered
):
    monkeypatch.setenv("PYTHONUNBUFFERED", "" if is_buffered else "1")
    model = get_model("localization")
    input_path = model.features if is_directory_input else model.input_path
    command = [*CLI_COMMAND, "infer", input_path, "--model", model.directory, "--format", "json"]
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    process = subprocess.run(command, stdout=write_descriptor, stderr=subprocess.PIPE, text=True)
    os.close(write_descriptor)
    assert process.stderr == "using onnx-fp32 on cpu\n"
    assert process.returncode == 1
