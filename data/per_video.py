"""Parameters that take one positive number, or a JSON file with a number per video."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tvdeploy.runtime.errors import InputError, Parameter, suggest_close_match
from tvdeploy.runtime.filesystem import StrPath

from .annotations import normalize_text
from .text_files import parse_json, read_text
from .video_names import NameMatcher, normalize_video_name

PerVideoValue = Callable[[str], float]  # Takes a video's name.


def resolve_number_or_path(setting: float | StrPath | None) -> float | str | None:
    """Return a number as a float, and anything else as an absolute path."""
    if setting is None:
        return None
    try:
        return float(setting)  # type: ignore[arg-type]
    except TypeError, ValueError:
        return str(Path(str(setting)).resolve())


def parse_per_video_value(setting: float | StrPath, parameter_name: str) -> PerVideoValue:
    """Return a lookup function, which raises `InputError` for a video that the file lacks."""
    parameter = Parameter(parameter_name)
    if isinstance(number := resolve_number_or_path(setting), float):
        value = parse_positive_number(number, parameter)
        return lambda video_name: value
    path = Path(str(setting))
    if not path.exists():
        raise InputError(
            parameter, f" must be a number or a JSON file, and {str(path)!r} is neither"
        )
    body = parse_json(read_text(path), path)
    if not isinstance(body, dict):
        raise InputError(f"{path}: ", parameter, ' needs an object such as {"video": 30}')
    values = {normalize_video_name(name): value for name, value in body.items()}
    matcher = NameMatcher(values)

    def get_value(video_name: str) -> float:
        if not (name := matcher.find_match(normalize_text(video_name))):
            suggestion = suggest_close_match(video_name, values)
            raise InputError(f"{path}: no ", parameter, f" for {video_name!r}.{suggestion}")
        return parse_positive_number(values[name], f"{path}: ", parameter, f" of {name!r}")

    return get_value


def parse_positive_number(value: Any, *subject: str | Parameter) -> float:
    """Return `value` as a float, or raise an `InputError` whose message starts with `subject`."""
    try:
        if not isinstance(value, bool) and 1e-9 <= float(value) <= 1e9:
            return float(value)
    except ValueError, TypeError, OverflowError:
        pass
    raise InputError(*subject, f" must be a positive number, not {str(value)[:40]!r}")
