"""Count and duration errors, and the list of misses, false positives and confusions."""

import json
from dataclasses import astuple

import numpy as np
import pytest

from tvdeploy.cli.formatting import format_scores
from tvdeploy.evaluation import evaluate


def evaluate_spans(directory, true_spans, predicted_spans):
    """Score (video, start, end, label, score) against (video, start, end, label)."""
    lines = [",".join(map(str, span)) for span in true_spans]
    (directory / "truth.csv").write_text("\n".join(["video,start,end,label", *lines]))
    results = {span[0]: [] for span in true_spans}
    for video, start, end, label, score in predicted_spans:
        entry = {"segment": [start, end], "label": label, "score": score}
        results.setdefault(video, []).append(entry)
    (directory / "predictions.json").write_text(json.dumps({"results": results}))
    return evaluate(directory / "truth.csv", predictions=directory / "predictions.json")


@pytest.fixture
def scores(tmp_path):
    true_spans = [("a", 0, 10, "open"), ("a", 20, 30, "close"), ("b", 5, 9, "open")]
    predicted_spans = [
        ("a", 0, 8, "Open", 0.9),
        ("a", 4, 12, "open", 0.6),  # A duplicate of the first.
        ("a", 21, 30, "open", 0.7),
    ]
    return evaluate_spans(tmp_path, true_spans, predicted_spans)


def test_errors_have_type_times_and_labels(scores):
    assert [astuple(error) for error in scores.errors] == [
        ("false_positive", "a", 4, 12, None, "open", 0.6),
        ("confusion", "a", 21, 30, "close", "open", 0.7),
        ("miss", "b", 5, 9, "open", None, None),
    ]


def test_per_video_errors_do_not_cancel_in_totals(scores):
    assert astuple(scores.totals["open"]) == (2, 3, (2 + 1) / 2, 14, 21, (11 + 4) / 2)
    assert astuple(scores.totals["close"]) == (1, 0, 0.5, 10, 0, 5)


def test_table_lists_each_error_under_its_type(scores):
    lines = [" ".join(line.split()) for line in format_scores(scores, as_json=False).splitlines()]
    assert "open 2 3 1.50 14.00 21.00 7.50" in lines
    assert lines[lines.index("misses: 1") + 2] == "b 5.00 9.00 open"
    assert lines[lines.index("confusions: 1") + 2] == "a 21.00 30.00 close open 0.70"


@pytest.mark.parametrize("seed", range(10))
def test_random_spans_agree_with_rasterized_durations_and_counts(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def sample_spans(count):
        starts, lengths = rng.integers(80, size=count).tolist(), rng.integers(1, 20, count).tolist()
        return [
            ("a", start, start + length, str(rng.choice(["x", "y"])))
            for start, length in zip(starts, lengths, strict=True)
        ]

    true_spans = sorted(set(sample_spans(8)))
    predicted_spans = [(*span, rng.random()) for span in sample_spans(seed * 2)]
    scores = evaluate_spans(tmp_path, true_spans, predicted_spans)
    for label, total in scores.totals.items():
        seconds = {t for span in predicted_spans if span[3] == label for t in range(*span[1:3])}
        assert total.predicted_seconds == len(seconds)
    types = [error.type for error in scores.errors]
    matched_count = len(true_spans) - types.count("miss")
    assert matched_count == len(predicted_spans) - types.count("false_positive")
