"""Selects the ELAN tiers that contain the labels."""

from collections.abc import Collection, Mapping

from .label_file import LabelFile

MAX_LABEL_WORD_COUNT = 3
MIN_VALUE_COUNT = 12  # From which a tier of mostly distinct values is a transcript.


def select_tiers(
    file: LabelFile, values_by_tier: Mapping[str, list[str]], dependent_tiers: Collection[str] = ()
) -> list[str]:
    """Return the tiers that `label_field` lists, or else the independent ones, if none is text."""
    if file.label_field is not None:
        is_one_name = file.label_field in values_by_tier
        names = (
            [file.label_field] if is_one_name else [n.strip() for n in file.label_field.split(",")]
        )
        if not values_by_tier.keys() >= set(names):
            raise file.create_field_error("ELAN", values_by_tier)
        return list(dict.fromkeys(names))
    names = [
        name for name, values in values_by_tier.items() if values and name not in dependent_tiers
    ]
    if len(names) > 1 and any(_is_free_text(values_by_tier[name]) for name in names):
        raise file.create_field_error("ELAN", values_by_tier)
    return names


def _is_free_text(values: list[str]) -> bool:
    is_mostly_distinct = len(values) >= MIN_VALUE_COUNT and len(set(values)) > len(values) / 2
    return is_mostly_distinct or any(len(value.split()) > MAX_LABEL_WORD_COUNT for value in values)
