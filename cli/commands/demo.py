"""The `demo` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tvdeploy.runtime.dependencies import require_extra


def run_demo(
    directory: Annotated[Path, Argument(metavar="[DIR]", help="The working directory.")] = Path(
        "tvdeploy-demo"
    ),
) -> None:
    """Train both models on synthetic data, and show their predictions."""
    with require_extra("train"):
        from ..demo import demonstrate_tasks

    demonstrate_tasks(directory)
