"""The exceptions that tvdeploy raises. Each message names the cause and a fix."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args


@dataclass(frozen=True)
class Parameter:
    """A parameter that a message refers to, with an optional value.

    `str` formats it as a Python keyword argument. Other interfaces pass their own formatter to
    `TvdeployError.format_message`.
    """

    name: str
    value: object = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class TvdeployError(Exception):
    """Base class of errors caused by the input or the environment, as opposed to bugs.

    Args:
        *parts: The message, as strings and `Parameter` references that are concatenated.
    """

    def __init__(self, *parts: str | Parameter) -> None:
        super().__init__(*parts)

    def __str__(self) -> str:
        return self.format_message(str)

    def format_message(self, format_parameter: Callable[[Parameter], str]) -> str:
        """Return the message, with each parameter spelled by `format_parameter`."""
        return "".join(
            format_parameter(part) if isinstance(part, Parameter) else part for part in self.args
        )

    def add_context(self, context: object) -> Self:
        """Return a copy whose message starts with `context`, such as a file's path."""
        return type(self)(f"{context}: ", *self.args)


class InputError(TvdeployError, ValueError):
    """Features, labels, a video or a parameter value is invalid."""


class ModelError(TvdeployError, ValueError):
    """The model directory is missing, is locked, or lacks the requested export."""


class CorruptModelError(ModelError):
    """A file in the model directory differs from what was written."""

    @classmethod
    def for_file(cls, path: Path, reason: str) -> Self:
        return cls(f"{path} is truncated or altered ({reason}); copy the model directory again")


class UnavailableError(TvdeployError, RuntimeError):
    """A package, driver or device is missing or has failed."""


class AccuracyError(TvdeployError, RuntimeError):
    """An export's outputs differ from its source's by more than the tolerance."""


def check_choice(parameter_name: str, value: str | None, choices: Any) -> None:
    """Raise `InputError` unless `value` is None or a member of the `Literal` type `choices`."""
    if value is not None and value not in get_args(choices):
        raise InputError(
            Parameter(parameter_name), f" must be {' or '.join(get_args(choices))}, not {value!r}"
        )


def suggest_close_match(name: str, known_names: Iterable[str]) -> str:
    """Return a "Did you mean" sentence to append to a message, or "" if no name is similar."""
    import difflib

    def normalize_name(text: str) -> str:
        return text.casefold().lstrip("0")

    candidates = list(known_names)
    matches = [other for other in candidates if normalize_name(other) == normalize_name(name)]
    matches = matches or difflib.get_close_matches(name[:200], candidates, n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""
