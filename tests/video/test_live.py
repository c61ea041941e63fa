"""Frames pushed into a stream, `watch`, and the clips and summary of `infer`."""

import json
import subprocess
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import takewhile
from types import SimpleNamespace

import av
import numpy as np
import pytest

from tests.support import CLI_COMMAND, assert_segments_close
from tvdeploy.archive.clips import write_clips
from tvdeploy.archive.formats import format_predictions
from tvdeploy.runtime import Segment, load
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.localization.events import EventTracker
from tvdeploy.runtime.localization.watching import Watcher
from tvdeploy.runtime.video import live_source
from tvdeploy.runtime.video.live_source import LiveSource


@pytest.fixture(scope="module")
def model(shared_video_model):
    return load(shared_video_model.directory)


@pytest.fixture(scope="module")
def expected(model, shared_video_model):
    return sorted(model.locate(shared_video_model.input_path), key=lambda segment: segment.start)


@pytest.fixture(scope="module")
def transport_stream(shared_video_model):
    command = ["ffmpeg", "-loglevel", "error", "-i", shared_video_model.input_path]
    return subprocess.check_output([*command, "-c", "copy", "-f", "mpegts", "-"])


def read_images(path):
    with av.open(path) as container:
        return [
            (frame.to_ndarray(format="rgb24"), frame.time) for frame in container.decode(video=0)
        ]


def assert_same_actions(actual, expected):
    actual = sorted(actual, key=lambda segment: segment.start)
    assert [segment.label for segment in actual] == [segment.label for segment in expected]
    np.testing.assert_allclose(
        *([(s.start, s.end) for s in both] for both in (actual, expected)), atol=0.5
    )


def test_push_frame_returns_segments_on_callers_clock(model, shared_video_model, expected):
    stream, images = model.stream(), read_images(shared_video_model.input_path)
    actual = [s for image, seconds in images for s in stream.push_frame(image, 1000 + seconds)]
    shifted = [replace(s, start=s.start - 1000, end=s.end - 1000) for s in actual + stream.close()]
    assert_same_actions(shifted, expected)


def test_active_lists_running_action_and_leaves_stream_unchanged(model, shared_video_model):
    rows = np.load(shared_video_model.data_directory / "videos-features/take0.npy")
    stream, actual, active_labels = model.stream(), [], []
    for row in rows:
        actual += stream.push(row)
        active_labels.append([segment.label for segment in stream.active if segment.score > 0.3])
    assert_segments_close(actual + stream.close(), expected := model.locate(rows))
    for segment in expected:
        end_row = round(segment.end / model.row_seconds)
        assert (active_labels[end_row - 2], active_labels[end_row + 2]) == ([segment.label], [])


@pytest.mark.parametrize(
    ("image", "timestamp", "pattern"),
    [
        (np.zeros((8, 8, 3)), 2, "uint8 RGB"),
        (np.zeros((8, 8, 3), "u1"), 0, "at least 1"),
        (np.zeros((8, 8, 3), "u1"), 1e9, "pass seconds"),
    ],
)
def test_push_frame_rejects_invalid_argument(model, image, timestamp, pattern):
    (stream := model.stream()).push_frame(np.zeros((8, 8, 3), np.uint8), 1)
    with pytest.raises(InputError, match=pattern):
        stream.push_frame(image, timestamp)


def test_watch_prints_start_and_end_of_each_action_from_pipe(
    shared_video_model, transport_stream, expected
):
    command = [*CLI_COMMAND, "watch", "-", "--model", shared_video_model.directory]
    events = [
        *map(json.loads, subprocess.check_output(command, input=transport_stream).splitlines())
    ]
    kinds = [event.pop("event") for event in events]
    assert_same_actions(
        [Segment(**e) for e, kind in zip(events, kinds, strict=True) if kind == "ended"], expected
    )
    assert kinds.count("started") == len(expected) + kinds.count("cancelled")


def test_start_that_is_not_confirmed_is_cancelled():
    tracker = EventTracker()
    events = [
        *tracker.update_segments([], [Segment(1, 2, "a", 0.9)], 2),
        *tracker.update_segments([], [], 30),
    ]
    assert [(event.event, event.start) for event in events] == [("started", 1), ("cancelled", 1)]


@pytest.fixture
def stream_url(transport_stream):
    """A server on 127.0.0.1 that sends the video and disconnects, or redirects from /moved."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302 if self.path == "/moved" else 200)
            self.send_header("Location", "/")
            self.end_headers()
            self.wfile.write(transport_stream * (self.path == "/"))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_watch_reconnects_and_marks_gap(model, stream_url, expected):
    events = Watcher(model).watch_source(LiveSource(stream_url))
    first, second = (
        [e for e in takewhile(lambda e: e.event != "gap", events) if e.event == "ended"]
        for _ in range(2)
    )
    assert_same_actions(first, expected)
    assert len(second) == len(expected)
    assert second[0].start > expected[-1].end


def test_watch_follows_no_redirect_and_hides_password(model, stream_url):
    source = LiveSource(stream_url.replace("//", "//user:secret@") + "moved")
    with pytest.raises(InputError, match="cannot read http://127.0.0.1"):
        next(Watcher(model).watch_source(source))


def test_slow_consumer_drops_frames(model, stream_url, monkeypatch):
    delay_seconds, get_time = 0.0, time.monotonic
    monkeypatch.setattr(live_source, "IDLE_READ_SECONDS", 100)
    monkeypatch.setattr(
        live_source, "time", SimpleNamespace(monotonic=lambda: get_time() + delay_seconds)
    )
    for event in Watcher(model).watch_source(LiveSource(stream_url)):
        if event.event in ("dropped", "gap"):
            break
        delay_seconds = 3.0
    assert event.event == "dropped"
    assert event.end - event.start == pytest.approx(2, abs=1)


def test_clips_contain_frames_of_their_segments(shared_video_model, tmp_path):
    segments = [Segment(2, 5, "../a b", 1), Segment(4, 9.5, "<b>", 1)]
    write_clips(shared_video_model.input_path, "take", segments, tmp_path)
    paths, source = sorted(tmp_path.iterdir()), read_images(shared_video_model.input_path)
    assert [path.name for path in paths] == [
        "take_000002.00-000005.00_a_b.mp4",
        "take_000004.00-000009.50_b.mp4",
    ]
    for path, segment in zip(paths, segments, strict=True):
        expected = np.array([image for image, t in source if segment.start <= t < segment.end], int)
        assert np.abs([image for image, _ in read_images(path)] - expected).mean() < 2


def test_infer_writes_clip_per_segment(shared_video_model, expected, run_cli, tmp_path):
    run_cli(
        "infer",
        shared_video_model.input_path,
        "--model",
        shared_video_model.directory,
        "--clips=clips",
    )
    assert len(list((tmp_path / "clips").iterdir())) == len(expected)


def test_summary_has_count_total_and_mean():
    segments = [Segment(0, 2, "a", 1), Segment(5, 9, "a", 1), Segment(1, 2, "b", 1)]
    lines = format_predictions({"v": segments, "w": []}, "summary").splitlines()
    assert [line.split() for line in lines[1:]] == [
        ["v", "a", "2", "6.00", "3.00"],
        ["v", "b", "1", "1.00", "1.00"],
        ["w", "0", "0.00"],
    ]
