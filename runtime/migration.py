"""Converts format 1, which release 0.1.0 wrote, to format 2. No other module knows its keys.

Files are migrated in memory when they are read. A model's manifest is written in format 2 by its
next export, and its graphs and weights are never rewritten.
"""

import math
from collections.abc import Mapping
from typing import Any

from .limits import MAX_ROWS

type JsonObject = dict[str, Any]

LOCALIZATION_KEYS = {
    "context": "context_rows",
    "reach": "max_boundary_distance",
    "window": "smoothing_window",
    "order": "smoothing_order",
    "threshold": "seed_threshold",
    "prominence": "min_prominence",
    "overlap": "nms_iou_threshold",
}
GROUNDING_KEYS = {
    "cells": "cell_count",
    "max_words": "max_tokens",
    "overlap": "nms_iou_threshold",
    "carry": "parent_decay",
}
LENGTH_PRIOR_KEYS = {"base": "prior_base", "slope": "prior_slope", "rows": "training_row_range"}
WEIGHT_KEY_PREFIXES = {
    # The paper's localization network.
    "estimator.mix": "estimator.temporal_mixing",
    "estimator.squeeze": "estimator.temporal_pooling",
    # The paper's grounding network.
    "words.ahead": "word_encoder.forward_gru",
    "words.back": "word_encoder.backward_gru",
    # The default grounding network.
    "change_axes": "residual_axes",
    "scene_axes": "context_axes",
    "scene_mean": "context_mean",
    "mean_word": "mean_embedding",
    "template_map": "template_projection",
    "rhythm": "self_similarity",
    "evidence": "template_weight",
}
EXPORT_KEYS = {"part": "artifact", "weights": "weights_sha256", "profile": "batch_limits"}


def migrate_manifest(body: JsonObject) -> JsonObject:
    """Convert a format 1 manifest. A malformed one raises one of `MIGRATION_ERRORS`."""
    migrate_task = {"localization": _migrate_localization, "grounding": _migrate_grounding}
    body = _rename_keys(body, {"fields": "hyperparameters", "run": "run_digest"})
    if (body["task"]["name"], body["recipe"]) == ("localization", "default"):
        body["hyperparameters"] = body["hyperparameters"] | {"normalization": "none"}
    return body | {
        "format_version": 2,
        "task": migrate_task[body["task"]["name"]](body["task"]),
        "trained": _migrate_artifact(body["trained"]),
        "backbone": body["backbone"] and _migrate_backbone(body["backbone"]),
        "exports": [_migrate_export(export) for export in body["exports"]],
    }


def migrate_feature_source(body: JsonObject) -> JsonObject:
    """Convert a feature directory's format 1 record, which has no version key."""
    return body | {"format_version": 2, "backbone": _migrate_backbone(body["backbone"])}


def migrate_weight_keys[Value](weights: Mapping[str, Value]) -> dict[str, Value]:
    """Rename the keys of format 1 weights. Current keys are unchanged."""

    def migrate_key(key: str) -> str:
        for old_prefix, new_prefix in WEIGHT_KEY_PREFIXES.items():
            if f"{key}.".startswith(f"{old_prefix}."):
                return new_prefix + key.removeprefix(old_prefix)
        return key

    return {migrate_key(key): value for key, value in weights.items()}


def describe_artifact_as_format_1(directory: str, files: Mapping[str, str]) -> JsonObject:
    """Return the record that a JSON Lines output's run digest covers, so that old runs resume."""
    return {"folder": directory, "files": files}


MIGRATION_ERRORS = (AttributeError, KeyError, TypeError, ValueError)


def _rename_keys(body: JsonObject, new_names: Mapping[str, str]) -> JsonObject:
    return {new_names.get(key, key): value for key, value in body.items()}


def _migrate_localization(task: JsonObject) -> JsonObject:
    task = _rename_keys(task, LOCALIZATION_KEYS)
    clip_rows = task.pop("clip_rows")
    decoding = {"type": "clips", "clip_rows": clip_rows} if clip_rows else {"type": "hazards"}
    return task | {"decoding": decoding}


def _migrate_grounding(task: JsonObject) -> JsonObject:
    task = _rename_keys(task, GROUNDING_KEYS)
    if prior := task.pop("length_prior"):
        shortest, longest = prior["rows"]
        window_rows = max(math.isqrt(shortest * longest), longest // 2)
        return task | {
            "ranking": {"type": "expected_iou"} | _rename_keys(prior, LENGTH_PRIOR_KEYS),
            "windows": {
                "window_rows": window_rows,
                "max_whole_rows": min(max(3 * longest, 5 * window_rows) // 2, MAX_ROWS),
            },
        }
    return task | {"ranking": {"type": "likelihood"}}


def _migrate_artifact(artifact: JsonObject) -> JsonObject:
    return _rename_keys(artifact, {"folder": "directory"})


def _migrate_backbone(backbone: JsonObject) -> JsonObject:
    """Omit `mean` and `std`, which are constants in the backbone's graph."""
    return {
        "name": backbone["name"],
        "weights_sha256": backbone["weights"],
        "width": backbone["width"],
        "preprocessing": {
            "type": "center_crop",
            "image_size": backbone["size"],
            "shortest_edge": backbone["shortest_edge"],
            "interpolation": backbone["interpolation"],
        },
    }


def _migrate_export(export: JsonObject) -> JsonObject:
    return _rename_keys(export, EXPORT_KEYS) | {
        "artifact": _migrate_artifact(export["part"]),
        "report": _migrate_report(export["report"]),
    }


def _migrate_report(report: JsonObject) -> JsonObject:
    def convert_pair(key: str) -> JsonObject:
        return dict(zip(("fp32", "reduced"), report[key], strict=True))

    _, _, not_run_reason = report.get("engine", "").partition("built and not yet run: ")
    migrated: JsonObject = {"engine_not_run_reason": not_run_reason or None}
    if "figure" in report:
        migrated["network"] = {
            "metric_name": report["figure"],
            "accuracy": convert_pair("accuracy"),
            "cpu_latency_ms": convert_pair("cpu_ms"),
            "size_mb": convert_pair("megabytes"),
            "reduced_mac_fraction": report["lowered_share"],
            "fp32_layers": report["kept_in_float"],
            "calibration": report["calibration"],
            # JSON stores an unlimited budget as null. No metric can drop by more than 100 points.
            "max_drop": 100 if report["max_drop"] is None else report["max_drop"],
        }
    return migrated
