"""Imports of optional dependencies, with errors that name the extra to install."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from .errors import UnavailableError


def format_install_command(extra: str) -> str:
    """pip keeps the installed tvdeploy, whatever its source, and adds the extra's packages."""
    return f'pip install "tvdeploy[{extra}]"'


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a `ModuleNotFoundError` in the block to an `UnavailableError` that names `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{error.name} is not installed; run {format_install_command(extra)}"
        raise UnavailableError(message) from error


def import_optional(module_name: str, extra: str) -> ModuleType:
    """Import a module that the install extra `extra` provides.

    Raises:
        UnavailableError: The module is not installed, or one of its shared libraries is missing.
    """
    try:
        with require_extra(extra):
            return importlib.import_module(module_name)
    except (ImportError, OSError) as error:
        raise UnavailableError(
            f"{module_name} cannot load ({error}); reinstall it with "
            f"{format_install_command(extra)}"
        ) from error
