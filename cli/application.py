"""Builds the Typer application."""

import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from .commands import COMMAND_FUNCTIONS

CONFIG_PATH = Path("tvdeploy.toml")


def build_command_group(command_names: Iterable[str] = COMMAND_FUNCTIONS) -> Any:
    """Return a group of the named subcommands. Each costs start-up time to import and convert."""
    application = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"max_content_width": 100},
    )
    application.callback()(_apply_configuration)
    for name in command_names:
        module_name, function_name = COMMAND_FUNCTIONS[name].split(":")
        module = import_module(f"{__package__}.commands.{module_name}")
        application.command(name, epilog=getattr(module, "EPILOG", None))(
            getattr(module, function_name)
        )
    return typer.main.get_command(application)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib import metadata

        sys.stdout.write(f"{metadata.version('tvdeploy')}\n")
        raise typer.Exit


def _apply_configuration(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Find when things happen in video: train, export and run inference.

    Options can also be set in a tvdeploy.toml in the working directory.
    """
    if CONFIG_PATH.exists() and (name := context.invoked_subcommand):
        from .config import read_defaults

        context.default_map = {
            name: read_defaults(CONFIG_PATH, build_command_group().commands, name)
        }
