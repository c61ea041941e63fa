"""Video names: their normal form, and how a name in a label file matches a file's."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.input_files import strip_media_suffixes

from .annotations import normalize_text

ABSOLUTE_PATH_PATTERN = re.compile(r"/|[A-Za-z][A-Za-z\d+]*:/")
WILDCARD_SUFFIX = "_*"


def normalize_video_name(text: str) -> str:
    """Remove the extension, and write any path with forward slashes."""
    return strip_media_suffixes(re.sub(r"[\\/]+", "/", normalize_text(text)).removeprefix("./"))


def shorten_absolute_names(names: Collection[str]) -> dict[str, str]:
    """Map each absolute path, which is another machine's, to its shortest unique trailing part."""
    absolute = {name for name in names if ABSOLUTE_PATH_PATTERN.match(name)}
    counts = Counter(suffix for name in absolute for suffix in _list_suffixes(name))
    return {
        name: next((s for s in reversed(_list_suffixes(name)) if s and counts[s] == 1), name)
        if name in absolute
        else name
        for name in names
    }


class NameMatcher:
    """Matches two names if one is a trailing part of the other's path."""

    def __init__(self, available_names: Iterable[str]) -> None:
        self._names = set(available_names)
        self._names_by_suffix: dict[str, list[str]] = defaultdict(list)
        for name in sorted(self._names):
            directory, slash, stem = name.rpartition("/")
            wildcard = f"{directory}{slash}{stem.partition('_')[0]}{WILDCARD_SUFFIX}"
            for suffix in _list_suffixes(name):
                self._names_by_suffix[suffix].append(name)
            for suffix in _list_suffixes(wildcard) if "_" in stem else ():
                self._names_by_suffix[f"\0{suffix}"].append(name)

    def find_match(self, name: str) -> str | None:
        """Return the available name that matches, and raise `InputError` if several do."""
        if name in self._names:
            return name
        prefix = "\0" if name.endswith(WILDCARD_SUFFIX) else ""
        for suffix in _list_suffixes(name):
            matches = self._names_by_suffix.get(prefix + suffix, [])
            if suffix != name:  # Only the whole of an available name may be a part of this one.
                matches = [match for match in matches if match.count("/") == suffix.count("/")]
            if len(matches) > 1:
                raise InputError(
                    f"video {name!r} could be {matches[0]!r} or {matches[1]!r}; name it by its "
                    "path, or remove one"
                )
            if matches:
                return matches[0]
        return None

    def match_names(self, names: Iterable[str]) -> dict[str, str]:
        """Return the match of each name that has one. No two may have the same."""
        names_by_match: dict[str, str] = {}
        for name in names:
            if (match := self.find_match(name)) and names_by_match.setdefault(match, name) != name:
                raise InputError(
                    f"videos {names_by_match[match]!r} and {name!r} both match {match!r}; use one "
                    "name for one video, and a subdirectory for each of two"
                )
        return {name: match for match, name in names_by_match.items()}


def _list_suffixes(name: str) -> list[str]:
    """Return the trailing parts of a path, longest first, and at most 32."""
    parts = name.rsplit("/", 31)
    return ["/".join(parts[index:]) for index in range(len(parts))]
