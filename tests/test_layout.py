"""The distribution: its packages, and installs that lack the optional dependencies."""

import subprocess
import sys
import tomllib

import pytest

from tests.support import PROJECT_ROOT, run_cli_without_modules

TRAINING_MODULES = ["torch", "onnx", "scipy"]


def list_package_directories():
    paths = PROJECT_ROOT.glob("*/__init__.py")
    directories = [path.parent for path in paths if path.parent.name != "tests"]
    assert directories
    return directories


def test_pyproject_lists_every_package():
    pyproject = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())
    expected = {
        ".".join(["tvdeploy", *path.parent.relative_to(PROJECT_ROOT).parts])
        for directory in list_package_directories()
        for path in directory.rglob("__init__.py")
    }
    assert set(pyproject["tool"]["setuptools"]["packages"]) == expected


def test_every_package_has_py_typed_marker():
    assert not [path for path in list_package_directories() if not (path / "py.typed").exists()]


def test_engine_export_runs_without_training_modules(copy_model):
    argv = ["export", "--engine", "trt", "--model", copy_model("localization").directory]
    process = run_cli_without_modules(TRAINING_MODULES, *argv)
    assert process.returncode == 0, process.stderr


def test_eval_runs_without_training_modules(get_model):
    model = get_model("localization")
    flags = ["--model", model.directory, "--features", model.features, "--truth", model.truth]
    process = run_cli_without_modules(TRAINING_MODULES, "eval", *flags)
    assert process.returncode == 0, process.stderr
    assert "mAP" in process.stdout


@pytest.mark.parametrize(
    ("module_name", "argv_template", "extra"),
    [
        ("torch", ["train", "--labels", "x"], "train"),
        ("torch", ["export"], "train"),
        ("onnxruntime", ["infer", "VIDEO"], "cpu"),
        ("matplotlib", ["infer", "VIDEO", "--plot", "PLOT"], "plot"),
        ("distributed", ["infer", "VIDEO", "--cluster", "127.0.0.1:1"], "cluster"),
    ],
)
def test_missing_extra_error_names_install_command(
    copy_model, tmp_path, module_name, argv_template, extra
):
    model = copy_model("localization")
    paths = {"VIDEO": model.input_path, "PLOT": tmp_path / "plot.png"}
    argv = [paths.get(argument, argument) for argument in argv_template]
    process = run_cli_without_modules([module_name], *argv, "--model", model.directory)
    assert process.returncode == 2
    assert "Traceback" not in process.stderr
    assert f'pip install "tvdeploy[{extra}]"' in process.stderr.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_light_install_runs_inference_on_copied_models(copy_model, tmp_path, source):
    def run_process(*arguments):
        command = list(map(str, arguments))
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    run_process("git", "clone", PROJECT_ROOT, "clone")
    package_url = f"git+file://{tmp_path}/clone"
    if source == "wheel":
        run_process(sys.executable, "-m", "pip", "wheel", "--no-deps", "./clone")
        package_url = next(tmp_path.glob("*.whl")).as_uri()
    # Old versions of pip reject file URLs.
    run_process(sys.executable, "-m", "venv", "--upgrade-deps", "light")
    run_process("light/bin/pip", "install", f"tvdeploy[cpu] @ {package_url}")
    requirements = run_process("light/bin/pip", "freeze").lower().split()
    assert not {line.split("==")[0] for line in requirements} & set(TRAINING_MODULES)
    query_flags = {"localization": [], "grounding": ["--query", "someone reads a book"]}
    for recipe_name, flags in query_flags.items():
        model = copy_model(recipe_name)
        argv = ["infer", model.input_path, "--model", model.directory, *flags]
        assert len(run_process("light/bin/tvdeploy", *argv).splitlines()) > 1
