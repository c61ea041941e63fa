"""A reader must return a result or raise `TvdeployError` for any mutated file."""

import json
import logging
import random
from collections import Counter

import pytest

from tests.data.label_samples import TABLE_VARIANTS
from tests.support import rewrite_manifest
from tvdeploy.data.predictions import read_predictions
from tvdeploy.data.reading import read_labels
from tvdeploy.runtime import TvdeployError, load

SEGMENT = {"segment": [1, "2.5"], "label": "x", "score": 0.5}
SEED_DOCUMENTS = [
    {"database": {"a": {"subset": "s", "duration": 9, "annotations": [SEGMENT]}}},
    {"a.avi": {"fps": 10, "num_frames": 90, "timestamps": [[1, 20]], "sentences": ["he sits"]}},
    {"vid": "a", "query": "q", "duration": 9, "relevant_windows": [[1, 2], [3, 4]]},
    {"vid": "a", "query": "q", "pred_relevant_windows": [[1, 2, 0.5]]},
    {"results": {"a": [SEGMENT]}},
    {"video": "a", "segments": [SEGMENT]},
]
SEED_TEXTS = [
    *TABLE_VARIANTS.values(),
    "a 1 2##he sits\nb 3 4##she stands",
    "video,start,end,label,split\na,1,2,x,s",
]
INSERTED_TOKENS = [
    *'",;\t\n\r:.-{}[]#|\0 ',
    *("1e999", "9" * 5000, "\ufeff", "٣", "²", "\\ud800", "[" * 3000, "time", "frame"),
]
# The manifest's checksum can be computed for these.
ENCODABLE_VALUES = [None, True, -1, 0, 1e308, "", "../x", [], {}, [[]], [1, 2], {"a": 1}]
JSON_VALUES = [*ENCODABLE_VALUES, 10**400, float("nan"), "\ud800"]


@pytest.fixture(autouse=True)
def disable_logging():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


def mutate_bytes(content, rng):
    for _ in range(rng.randint(1, 4)):
        offset, copy_offset = rng.randint(0, len(content)), rng.randint(0, len(content))
        token, copied = rng.choice(INSERTED_TOKENS).encode(), content[copy_offset:][:30]
        insertion = rng.choice([b"", token, rng.randbytes(1), copied])
        content = content[:offset] + insertion + content[offset + rng.choice([0, 0, 1, 5]) :]
    return content


def mutate_json(node, rng, replacements):
    if not node or not isinstance(node, dict | list) or rng.random() < 0.1:
        return rng.choice(replacements)
    node = node.copy()
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if rng.random() < 0.1:
        del node[key]
    else:
        node[key] = mutate_json(node[key], rng, replacements)
    return node


def generate_mutated_file(rng):
    document = rng.choice(SEED_DOCUMENTS)
    if rng.random() < 0.3:
        return json.dumps(mutate_json(document, rng, JSON_VALUES)).encode()
    texts = [rng.choice(SEED_TEXTS), json.dumps(document), f"{json.dumps(document)}\n" * 2]
    return mutate_bytes(rng.choice(texts).encode(), rng)


def classify_outcome(reader, path, **options):
    try:
        reader(path, **options)
    except TvdeployError:
        return "rejected"
    return "accepted"


def assert_both_outcomes_occur(outcomes, iteration_count):
    """Guard against mutations that exercise only the success path, or only the error path."""
    assert min(outcomes["accepted"], outcomes["rejected"]) > iteration_count / 50, outcomes


@pytest.mark.parametrize("iteration_count", [3000, pytest.param(600_000, marks=pytest.mark.slow)])
def test_label_and_prediction_readers_raise_only_tvdeploy_error(tmp_path, iteration_count):
    rng, path, outcomes = random.Random(iteration_count), tmp_path / "fuzzed.txt", Counter()
    for _ in range(iteration_count):
        path.write_bytes(generate_mutated_file(rng))
        outcomes[classify_outcome(read_labels, path, fps=rng.choice([None, 25]))] += 1
        outcomes[classify_outcome(read_predictions, path)] += 1
    assert_both_outcomes_occur(outcomes, iteration_count)


@pytest.mark.parametrize("iteration_count", [300, pytest.param(40_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("recipe_name", ["localization", "grounding"])
def test_manifest_reader_raises_only_tvdeploy_error(copy_model, recipe_name, iteration_count):
    rng, directory = random.Random(iteration_count), copy_model(recipe_name).directory
    manifest_path, outcomes = directory / "manifest.json", Counter()
    original = manifest_path.read_bytes()

    def mutate_field(body):
        key = rng.choice(list(body))
        body[key] = mutate_json(body[key], rng, ENCODABLE_VALUES)

    for index in range(iteration_count):
        if index % 2:  # With a valid checksum, the mutation reaches schema validation.
            manifest_path.write_bytes(original)
            rewrite_manifest(directory, mutate_field)
        else:
            manifest_path.write_bytes(mutate_bytes(original, rng))
        outcomes[classify_outcome(load, directory, threads=1)] += 1
    assert_both_outcomes_occur(outcomes, iteration_count)
