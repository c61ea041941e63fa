import contextlib
import io
import re
from pathlib import Path

import pytest

from tests.support import PROJECT_ROOT
from tvdeploy.cli.main import run_command


@pytest.fixture(scope="module")
def demo_run(tmp_path_factory):
    """The directory that `tvdeploy demo` writes, and its standard output."""
    root = tmp_path_factory.mktemp("demo")
    with contextlib.chdir(root), contextlib.redirect_stdout(io.StringIO()) as stdout:
        assert run_command(["demo"]) == 0
    return root / "tvdeploy-demo", stdout.getvalue()


@pytest.fixture(scope="module")
def retrained_directory(demo_run):
    """The demo's directory, after the `train` and `export` commands that it suggests."""
    directory, _ = demo_run
    with contextlib.chdir(directory):
        assert run_command(["train", "--overwrite", "--epochs=4"]) == 0
        assert run_command(["export"]) == 0
    return directory


def test_demo_states_that_data_is_synthetic(demo_run):
    _, stdout = demo_run
    assert "synthetic" in stdout


def test_demo_scores_above_85_on_both_tasks(demo_run):
    _, stdout = demo_run
    scores = [float(score) for score in re.findall(r"held-out videos: ([\d.]+)", stdout)]
    assert len(scores) == 2
    assert min(scores) > 85


def test_infer_runs_in_demo_directory(retrained_directory, run_cli, monkeypatch):
    monkeypatch.chdir(retrained_directory)
    assert len(run_cli("infer", "video.npy").out.splitlines()) > 5


def test_eval_runs_in_demo_directory(retrained_directory, run_cli, monkeypatch):
    monkeypatch.chdir(retrained_directory)
    assert "mAP@0.7" in run_cli("eval").out


def test_readme_example_runs_in_demo_directory(retrained_directory, monkeypatch, capsys):
    monkeypatch.chdir(retrained_directory)
    readme = (PROJECT_ROOT / "README.md").read_text()
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], {})
    assert len(capsys.readouterr().out.splitlines()) >= 5


def test_demo_rejects_directory_with_other_files(run_cli):
    Path("tvdeploy.toml").write_text("seed = 1")
    assert "contains other files" in run_cli("demo", ".", status=2).err
    assert Path("tvdeploy.toml").read_text() == "seed = 1"
