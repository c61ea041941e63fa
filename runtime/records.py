"""The base class and the constrained field types of records that are stored as JSON."""

import hashlib
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from .limits import MAX_ROWS

Fraction = Annotated[float, Meta(ge=0, le=1)]
PositiveFraction = Annotated[float, Meta(gt=0, le=1)]
PositiveFloat = Annotated[float, Meta(gt=0, le=1e9)]
Count = Annotated[int, Meta(ge=1, le=65_536)]
RowCount = Annotated[int, Meta(ge=1, le=MAX_ROWS)]


class Record(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An immutable record whose fields are validated when it is decoded."""


def compute_digest(value: Any) -> str:
    """Return the SHA-256 of a JSON-serializable value, independent of key order."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()
