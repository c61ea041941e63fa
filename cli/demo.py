"""Trains, exports and runs both models on synthetic data."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tvdeploy.data.annotations import Annotation
from tvdeploy.data.reading import read_labels
from tvdeploy.data.synthetic_datasets import (
    ROW_SECONDS,
    write_grounding_dataset,
    write_localization_dataset,
)
from tvdeploy.evaluation import evaluate
from tvdeploy.evaluation.matching import compute_iou_matrix
from tvdeploy.export import export
from tvdeploy.runtime import Segment, load
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.model import InferenceOptions
from tvdeploy.runtime.terminal import format_table
from tvdeploy.training import train

CONFIG_HEADER = "# Written by `tvdeploy demo`. The data in this folder is synthetic.\n"


@dataclass(frozen=True)
class _Demo:
    title: str
    write_dataset: Callable[[Path], None]
    label_file: str
    epochs: int
    overrides: dict[str, str] = field(default_factory=dict)


LOCALIZATION = _Demo(
    "Localization, trained on one click per action", write_localization_dataset, "clicks.csv", 16
)
GROUNDING = _Demo(
    "Grounding, trained on sentences",
    write_grounding_dataset,
    "sentences.json",
    10,
    {"word_vectors": "random"},
)


def demonstrate_tasks(directory: Path) -> None:
    config_path = directory / "tvdeploy.toml"
    is_demo_directory = config_path.is_file() and config_path.read_bytes().startswith(
        CONFIG_HEADER.encode()
    )
    if directory.exists() and not is_demo_directory and any(directory.iterdir()):
        raise InputError(f"{directory} contains other files; specify a new or empty directory")
    print("The data is synthetic: random features, with a pattern added for each action.")
    _demonstrate_task(LOCALIZATION, directory)
    query = _demonstrate_task(GROUNDING, directory / "grounding")[0].label
    print(
        f"\nTry it yourself:\n  cd {shlex.quote(str(directory))}\n  tvdeploy train --overwrite\n"
        "  tvdeploy export\n  tvdeploy infer video.npy\n"
        f"  tvdeploy infer grounding/video.npy --model grounding/model --query {query!r}"
    )


def _demonstrate_task(demo: _Demo, directory: Path) -> list[Annotation]:
    """Print one test video's predictions beside its ground truth, and return the latter."""
    features, model, truth_path = (directory / name for name in ("features", "model", "truth.json"))
    directory.mkdir(parents=True, exist_ok=True)
    settings = "".join(f'set.{key} = "{value}"\n' for key, value in demo.overrides.items())
    (directory / "tvdeploy.toml").write_text(
        f'{CONFIG_HEADER}\n[train]\nfeatures = "features"\nlabels = "{demo.label_file}"\n'
        f"row-seconds = {ROW_SECONDS}\nepochs = {demo.epochs}\n{settings}"
        '\n[eval]\nfeatures = "features"\ntruth = "truth.json"\n'
    )
    demo.write_dataset(directory)
    truth = read_labels(truth_path)
    name, video = next(iter(truth.videos.items()))
    np.save(directory / "video.npy", np.load(features / f"{name}.npy"))
    labels = directory / demo.label_file
    train(
        features,
        labels,
        ROW_SECONDS,
        model=model,
        epochs=demo.epochs,
        set=demo.overrides,
        overwrite=True,
    )
    export(model)

    queries = truth.list_queries(name)
    options = InferenceOptions(top=1 if queries else None)
    segments = load(model).predict_segments(directory / "video.npy", queries, options)
    scores = evaluate(truth_path, features=features, model=model)
    print(f"\n{demo.title}. In a new video ({name}):\n")
    print(_format_comparison(segments, video.annotations))
    print(f"{scores.primary_metric} on all held-out videos: {scores.primary_score:.1f}")
    return video.annotations


def _format_comparison(segments: list[Segment], truth: list[Annotation]) -> str:
    def format_span(interval: Segment | Annotation) -> str:
        return f"{interval.start:6.1f} to {interval.end:5.1f}"

    rows, unmatched = [], list(segments)
    for annotation in truth:
        iou = compute_iou_matrix(unmatched, [(annotation.start, annotation.end)])[:, 0]
        iou *= [segment.label == annotation.label for segment in unmatched]
        if iou.any():
            match = unmatched.pop(iou.argmax())
            rows.append(
                [
                    annotation.label,
                    format_span(annotation),
                    format_span(match),
                    f"{match.score:.2f}",
                ]
            )
        else:
            rows.append([annotation.label, format_span(annotation), "missed", ""])
    rows += [[extra.label, "none", format_span(extra), f"{extra.score:.2f}"] for extra in unmatched]
    return format_table(["", "truth, s", "predicted, s", "score"], rows, right_aligned=(1, 2, 3))
