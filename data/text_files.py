"""Reads text and JSON files, with errors that give the line."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.limits import MAX_LABEL_FILE_BYTES

JSON_TYPE_NAMES: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_LABEL_FILE_BYTES:
            raise InputError(f"{path} exceeds the limit of {MAX_LABEL_FILE_BYTES >> 20} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line_number}: not UTF-8 text; save it as UTF-8 "
            '("CSV UTF-8" in a spreadsheet)'
        ) from None


def parse_json(text: str, path: Path, first_line_number: int = 1) -> Any:
    """Parse JSON, and reject duplicate keys, of which `json` would silently keep the last."""

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        body = dict(pairs)
        if len(body) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"{path}: the key {key!r} occurs twice in one object; merge the two")
        return body

    try:
        return json.loads(text, object_pairs_hook=build_object)
    except json.JSONDecodeError as error:
        line_number = first_line_number + error.lineno - 1
        raise InputError(f"{path}, line {line_number}: not valid JSON ({error.msg})") from None
    except InputError:
        raise
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: not usable JSON ({error})") from None


def iterate_json_records(text: str, path: Path) -> Iterator[tuple[Any, str]]:
    """Yield each record of a JSON Lines file, or a JSON file's one value, with its location."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(lines) > 1 and _is_json_object(lines[0][1].strip()):
        for line_number, line in lines:
            yield parse_json(line, path, line_number), f"{path}, line {line_number}"
    else:
        yield parse_json(text, path), str(path)


def require_type(value: Any, expected_type: type, source_location: str, field_name: str) -> Any:
    """Return `value`, or raise `InputError` if it is not of the JSON type `expected_type`."""
    if not isinstance(value, expected_type):
        actual = "missing" if value is None else repr(value)[:40]
        raise InputError(
            f"{source_location}: {field_name} must be {JSON_TYPE_NAMES[expected_type]}, "
            f"but is {actual}"
        )
    return value


def _is_json_object(line: str) -> bool:
    try:
        return line.startswith("{") and line.endswith("}") and isinstance(json.loads(line), dict)
    except RecursionError, ValueError:
        return False
