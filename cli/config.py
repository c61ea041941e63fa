"""Reads option defaults from `tvdeploy.toml`."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tvdeploy.data.text_files import read_text
from tvdeploy.runtime.errors import InputError, suggest_close_match


def read_defaults(path: Path, commands: Mapping[str, Any], command_name: str) -> dict[str, Any]:
    """Return one command's defaults. A key in its table overrides the same top-level key."""
    try:
        body = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None
    options = {
        name: {
            option.opts[0][2:]: option
            for option in command.params
            if option.opts[0].startswith("--")
        }
        for name, command in commands.items()
    }
    tables = {
        key: value for key, value in body.items() if key in options and isinstance(value, dict)
    }
    top_level = {key: value for key, value in body.items() if key not in tables}
    _check_keys(top_level, [key for keys in options.values() for key in keys], str(path))
    for name, table in tables.items():
        _check_keys(table, options[name], f"{path}, [{name}]")

    defaults = {}
    for key, value in [*top_level.items(), *tables.get(command_name, {}).items()]:
        if option := options[command_name].get(key.replace("_", "-")):
            defaults[option.name] = _convert_to_argument(value, option, f"{path}: {key}")
    return defaults


def _check_keys(
    table: Mapping[str, Any], known_keys: Collection[str], source_location: str
) -> None:
    for key in table:
        if key.replace("_", "-") not in known_keys:
            suggestion = suggest_close_match(key, known_keys)
            raise InputError(f"{source_location}: unknown key {key!r}.{suggestion}")


def _convert_to_argument(value: Any, option: Any, source_location: str) -> str | list[str]:
    """Convert a TOML value to command-line text, so that the same validation applies."""
    if isinstance(value, dict) and option.name == "set":
        return [f"{key}={element}" for key, element in value.items()]
    if isinstance(value, dict) or (isinstance(value, list) and not option.multiple):
        raise InputError(f"{source_location} takes one value")
    if option.multiple:
        return [str(element) for element in (value if isinstance(value, list) else [value])]
    return str(value)
