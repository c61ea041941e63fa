"""A JSON Lines file of predictions that is appended per video, so that a run can resume."""

import json
from collections.abc import Mapping
from pathlib import Path

from tvdeploy.runtime import Segment
from tvdeploy.runtime.errors import InputError, Parameter
from tvdeploy.runtime.filesystem import write_output_file

from .formats import format_json_line
from .inputs import Fingerprint

LINE_PREFIX = b'{"video": '


class ResumableJsonlWriter:
    """Reads an existing file's predictions into `completed`, and removes its stale lines.

    Args:
        path: The output file.
        run_digest: Identifies the model and the options. Lines of another run are an error.
        fingerprints: Each input's current fingerprint, or None if its file is missing.
    """

    def __init__(
        self, path: Path, run_digest: str, fingerprints: Mapping[str, Fingerprint | None]
    ) -> None:
        self._path, self._run_digest, self._fingerprints = path, run_digest, fingerprints
        self.completed: dict[str, list[Segment]] = {}
        lines = path.read_bytes().splitlines(keepends=True) if path.is_file() else []
        retained = [line for number, line in enumerate(lines, 1) if self._read_line(number, line)]
        if len(retained) < len(lines):
            write_output_file(path, b"".join(retained))

    def append_video(self, name: str, segments: list[Segment]) -> None:
        fingerprint = " ".join(self._fingerprints[name] or ())
        with self._path.open("ab") as file:
            file.write(
                format_json_line(name, segments, run=self._run_digest, input=fingerprint).encode()
            )

    def _read_line(self, line_number: int, line: bytes) -> bool:
        """Add a line to `completed`, or return False if it is truncated or its input changed."""
        if not line.endswith(b"\n") and LINE_PREFIX.startswith(line[: len(LINE_PREFIX)]):
            return False
        try:
            record = json.loads(line)
            if record["run"] == self._run_digest:
                path_digest, _, state = record["input"].partition(" ")
                if self._has_changed(record["video"], Fingerprint(path_digest, state)):
                    return False
                self.completed[record["video"]] = [
                    Segment(*entry["segment"], entry["label"], entry["score"])  # type: ignore[call-arg]
                    for entry in record["segments"]
                ]
                return True
        except InputError:
            raise
        except ValueError, KeyError, TypeError, AttributeError:
            pass
        raise InputError(
            f"{self._path}, line {line_number}: not a prediction of this model with these options, "
            "so the run cannot resume; remove the file, or choose another ",
            Parameter("output"),
        )

    def _has_changed(self, name: str, stored: Fingerprint) -> bool:
        current = self._fingerprints.get(name) or stored
        if current.state != stored.state and current.path_digest != stored.path_digest:
            raise InputError(
                f"{self._path} already has predictions for a {name!r} from another directory; "
                "rename the file, or choose another ",
                Parameter("output"),
            )
        return current.state != stored.state
