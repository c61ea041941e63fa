"""Writes synthetic data sets: features/, training labels, and truth.json for the test videos."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .synthetic_features import Action, SyntheticFeatureGenerator, sample_timeline

ROW_SECONDS = 0.5
LABELS = ("open", "pour", "stir", "close")
EVENTS = (
    *("opens the door", "drinks from a cup", "sits on the sofa", "reads a book", "washes a plate"),
    *("turns off the light", "eats a sandwich", "waters the plant", "sweeps the floor"),
    *("answers the phone", "puts on a coat", "feeds the cat"),
)
TimelineSampler = Callable[[int, np.random.Generator], list[Action]]


def write_localization_dataset(
    directory: Path,
    train_count: int = 24,
    test_count: int = 8,
    row_count: int = 400,
    width: int = 64,
    sample_actions: TimelineSampler = lambda count, rng: sample_timeline(count, len(LABELS), rng),
    labels: Sequence[str] = LABELS,
) -> None:
    """Write the training labels as clicks.csv, and the same actions as segments.json."""
    rng, generator = np.random.default_rng(0), SyntheticFeatureGenerator(len(labels), width)
    click_lines, entries = ["video,time,label"], []
    for index in range(train_count + test_count):
        name, actions = f"video{index:02}", sample_actions(row_count, rng)
        _save_features(directory, name, generator.generate_features(actions, row_count, rng))
        segments = [
            (start * ROW_SECONDS, end * ROW_SECONDS, labels[index]) for start, end, index in actions
        ]
        annotations = [{"segment": [start, end], "label": label} for start, end, label in segments]
        entries.append((name, {"duration": row_count * ROW_SECONDS, "annotations": annotations}))
        if index < train_count:
            lines = [
                f"{name},{rng.uniform(start, end):.2f},{label}" for start, end, label in segments
            ]
            click_lines += lines or [f"{name},,"]
    (directory / "clicks.csv").write_text("\n".join(click_lines) + "\n")
    (directory / "segments.json").write_text(json.dumps({"database": dict(entries[:train_count])}))
    (directory / "truth.json").write_text(json.dumps({"database": dict(entries[train_count:])}))


def write_grounding_dataset(
    directory: Path,
    train_count: int = 120,
    test_count: int = 20,
    row_count: int = 90,
    width: int = 64,
    length_range: tuple[float, float] = (8, 28),
) -> None:
    """Write the training labels as sentences.json. Each third of a video has one event."""
    rng, generator = np.random.default_rng(0), SyntheticFeatureGenerator(len(EVENTS), width)
    entries: list[tuple[str, Any]] = []
    for index in range(train_count + test_count):
        name, actions = f"video{index:03}", []
        for third_index, event_index in enumerate(rng.choice(len(EVENTS), 3, replace=False)):
            length = rng.uniform(*length_range)
            start = third_index * row_count / 3 + rng.uniform(0, row_count / 3 - length)
            actions.append((start, start + length, int(event_index)))
        _save_features(directory, name, generator.generate_features(actions, row_count, rng))
        subjects = ["someone", "a person"]
        entry = {
            "duration": row_count * ROW_SECONDS,
            "timestamps": [[start * ROW_SECONDS, end * ROW_SECONDS] for start, end, _ in actions],
            "sentences": [f"{rng.choice(subjects)} {EVENTS[event]}" for *_, event in actions],
        }
        entries.append((name, entry))
    (directory / "sentences.json").write_text(json.dumps(dict(entries[:train_count])))
    (directory / "truth.json").write_text(json.dumps(dict(entries[train_count:])))


def _save_features(directory: Path, name: str, features: np.ndarray) -> None:
    (directory / "features").mkdir(parents=True, exist_ok=True)
    np.save(directory / "features" / f"{name}.npy", features)
