"""The `doctor` command."""

import sys

from ..options import DEFAULT_MODEL, ModelOption


def run_doctor(model: ModelOption = DEFAULT_MODEL) -> None:
    """Report what this machine can build and run, and how to fix what it cannot."""
    from ..diagnostics import format_diagnostics

    sys.stdout.write(format_diagnostics(model))
