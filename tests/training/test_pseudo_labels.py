"""The pseudo-segments that `train` writes, against the segments that generated the features."""

import csv

import numpy as np
import pytest

from tests.support import train_on_dataset
from tvdeploy.data.reading import read_labels
from tvdeploy.data.synthetic_datasets import LABELS, ROW_SECONDS
from tvdeploy.data.synthetic_features import SyntheticFeatureGenerator, sample_timeline
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.segments import compute_iou
from tvdeploy.training import train

# The smallest network, because only the pseudo-segments are read.
FAST_OPTIONS = {"epochs": 8, "set": {"hidden": 1, "blocks": 1, "batch": 1, "training_rows": 8}}


def write_video_like_features(directory, context_similarity):
    """Write videos that each have their own scene. Return each action's video, span and label."""
    generator = SyntheticFeatureGenerator(4, 64, context_similarity=context_similarity)
    rng, actions = np.random.default_rng(0), []
    for index in range(16):
        timeline = sample_timeline(300, 4, rng, (6, 20), overlap_probability=0)
        rows = generator.generate_features(timeline, 300, rng) + rng.normal(0, 0.6, 64)
        np.save(directory / f"video{index:02}", rows)
        actions += [(f"video{index:02}", start, end, LABELS[k]) for start, end, k in timeline]
    return actions


def compute_pseudo_spans(directory, actions, segment_interval=None):
    """Train on a click in each action, except that every `segment_interval`-th keeps its span."""
    rng, labels = np.random.default_rng(1), directory / f"labels-{segment_interval}.csv"
    with labels.open("w") as file:
        file.write("video,start,end,label\n")
        for index, (name, start, end, label) in enumerate(actions):
            is_segment = segment_interval and index % segment_interval == 0
            click = rng.uniform(start, end)
            csv.writer(file).writerow([name, *((start, end) if is_segment else (click, "")), label])
    output = labels.with_suffix(".pseudo.csv")
    train(directory, labels, 1, model=labels.with_suffix(""), pseudo_labels=output, **FAST_OPTIONS)
    return np.array([(span.start, span.end) for span in read_labels(output).annotations])


def test_pseudo_segments_do_not_grow_into_similar_context(tmp_path):
    actions = write_video_like_features(tmp_path, context_similarity=0.4)
    actual, expected = compute_pseudo_spans(tmp_path, actions), np.array([a[1:3] for a in actions])
    assert np.median(np.diff(actual) / np.diff(expected)) == pytest.approx(1, abs=0.2)
    assert compute_iou(*actual.T, *expected.T).mean() > 0.75


@pytest.fixture(scope="module")
def mixed_run(tmp_path_factory):
    """The true spans, and the pseudo-spans without and with every third action as a segment."""
    directory = tmp_path_factory.mktemp("mixed")
    actions = write_video_like_features(directory, context_similarity=0.9)
    expected = np.array([action[1:3] for action in actions])
    return expected, *(compute_pseudo_spans(directory, actions, step) for step in (None, 3))


@pytest.mark.slow
def test_segments_of_mixed_table_are_unchanged(mixed_run):
    expected, _, actual = mixed_run
    np.testing.assert_allclose(actual[::3], expected[::3], atol=1e-4)


@pytest.mark.slow
def test_segments_improve_boundaries_of_clicked_actions(mixed_run):
    expected, *actual = mixed_run
    is_click = np.arange(len(expected)) % 3 > 0
    from_clicks, from_mixed = (compute_iou(*s.T, *expected.T)[is_click].mean() for s in actual)
    assert from_mixed > from_clicks + 0.02


@pytest.fixture
def small_dataset(tmp_path):
    (tmp_path / "features").mkdir()
    for name in ("-a", "b"):
        np.save(tmp_path / "features" / name, np.random.default_rng(0).normal(size=(40, 8)))
    (tmp_path / "clicks.csv").write_text("video,time,label\n-a,5,=1+1\n-a,15,=1+1\nb,,\n")
    return tmp_path


def test_pseudo_label_file_trains_the_same_videos_and_labels(small_dataset):
    path = small_dataset / "pseudo.csv"
    train_on_dataset(small_dataset, small_dataset / "first", pseudo_labels=path, epochs=1)
    manifest = train_on_dataset(small_dataset, small_dataset / "second", labels=path, epochs=1)
    assert manifest.task.labels == ("=1+1",)
    labels = read_labels(path)
    assert (labels.annotation_type, list(labels.videos)) == ("segments", ["-a", "b"])
    assert all(span.end <= 40 * ROW_SECONDS for span in labels.annotations)


def test_existing_pseudo_label_file_is_kept_despite_overwrite(small_dataset):
    path = small_dataset / "pseudo.csv"
    path.write_text("corrections")
    with pytest.raises(InputError, match="already exists"):
        train_on_dataset(small_dataset, small_dataset / "model", pseudo_labels=path, overwrite=True)
    assert path.read_text() == "corrections"
