"""Reports the installed packages, this machine's capabilities, and a fix for each that it lacks."""

import platform
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path

from tvdeploy.export.engines import create_engine_builder
from tvdeploy.runtime import load
from tvdeploy.runtime.backends.onnx_runtime import check_cuda_provider, create_onnx_runner
from tvdeploy.runtime.backends.tensorrt import check_tensorrt_available
from tvdeploy.runtime.dependencies import format_install_command, import_optional
from tvdeploy.runtime.devices import CUDA, get_cpu_count
from tvdeploy.runtime.errors import TvdeployError, UnavailableError
from tvdeploy.runtime.manifest import MANIFEST_FILE
from tvdeploy.runtime.model_store import read_manifest
from tvdeploy.runtime.terminal import format_table

PACKAGES = (
    *("tvdeploy", "numpy", "onnxruntime", "onnxruntime-gpu", "torch", "onnx", "tensorrt"),
    *("tensorrt-rtx", "cuda-bindings", "av", "transformers", "timm", "matplotlib", "distributed"),
)
TRAINING_PACKAGES = ("torch", "onnx", "onnxscript", "safetensors", "scipy")


def format_diagnostics(model_directory: Path) -> str:
    checks = dict(CAPABILITY_CHECKS)
    if (model_directory / MANIFEST_FILE).exists():
        checks[f"open {model_directory}"] = partial(load, model_directory)
        with suppress(TvdeployError, OSError):  # The previous check reports it.
            for export in read_manifest(model_directory).exports:
                load_export = partial(load, model_directory, export.engine, export.precision)
                checks[f"run its {export.name}"] = load_export
    versions = [[package, get_package_version(package) or "-"] for package in PACKAGES]
    capabilities = [[name, *_run_check(check)] for name, check in checks.items()]
    sections = [
        f"Python {platform.python_version()} on {platform.system()}, {get_cpu_count()} cores\n",
        format_table(["package", "version"], versions),
        format_table(["this machine can", "", "reason"], capabilities),
    ]
    return "\n".join(sections)


def get_package_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _run_check(check: Callable[[], object]) -> tuple[str, str]:
    try:
        check()
    except (TvdeployError, ImportError, OSError) as error:
        return "no", str(error)
    return "yes", ""


def _check_packages(extra: str, *packages: str) -> None:
    if missing := [package for package in packages if not get_package_version(package)]:
        raise UnavailableError(f"needs {', '.join(missing)}; run {format_install_command(extra)}")


def _check_cpu_inference() -> None:
    if get_package_version("onnxruntime") and get_package_version("onnxruntime-gpu"):
        raise UnavailableError(
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other; run "
            f"pip uninstall -y onnxruntime onnxruntime-gpu, then {format_install_command('gpu')}"
        )
    import_optional("onnxruntime", "cpu")


def _check_cuda_inference() -> None:
    _check_cpu_inference()
    check_cuda_provider(CUDA)
    example_path = import_optional("onnxruntime.datasets", "gpu").get_example("sigmoid.onnx")
    create_onnx_runner(Path(example_path).read_bytes(), CUDA)


def _check_cuda_training() -> None:
    _check_packages("train", "torch")
    from tvdeploy.training.devices import check_device

    check_device(CUDA)


CAPABILITY_CHECKS: dict[str, Callable[[], object]] = {
    "run inference on the CPU": _check_cpu_inference,
    "run inference on CUDA": _check_cuda_inference,
    "train and export": partial(_check_packages, "train", *TRAINING_PACKAGES),
    "train on CUDA": _check_cuda_training,
    "build TensorRT engines": create_engine_builder,
    "run TensorRT engines": check_tensorrt_available,
    "read videos": partial(_check_packages, "video", "av"),
    "convert a backbone": partial(
        _check_packages, "backbone", *TRAINING_PACKAGES, "transformers", "timm"
    ),
    "serve and annotate": partial(_check_packages, "serve", "av", "fastapi", "uvicorn"),
    "draw plots": partial(_check_packages, "plot", "matplotlib"),
    "use a cluster": partial(_check_packages, "cluster", "distributed"),
}
