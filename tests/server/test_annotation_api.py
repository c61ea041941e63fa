"""The API of `tvdeploy annotate`: saving, other tools' files, and access."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fastapi.testclient import TestClient

from tests.video.synthetic_videos import write_video
from tvdeploy.data.reading import read_labels
from tvdeploy.runtime.errors import InputError
from tvdeploy.server.annotation.application import create_application
from tvdeploy.server.annotation.label_store import LabelStore
from tvdeploy.server.annotation.predictions import Predictor


@pytest.fixture
def create_client(tmp_path):
    (tmp_path / "videos").mkdir()
    for name in "ab":
        write_video(tmp_path / f"videos/{name}.mp4", np.zeros((20, 16, 16, 3), np.uint8))

    def create_for_file(name="labels.csv", fps=None):
        store = LabelStore(tmp_path / name, fps)
        application = create_application(tmp_path / "videos", store, tmp_path / "model", {})
        return TestClient(application, base_url="http://127.0.0.1")

    return create_for_file


def post_click(client, time, label="open", **fields):
    body = {"file": client.get("/api/project").json()["file"], "video": "a", "duration": 2}
    click = {"start": time, "end": time, "label": label}
    return client.post("/api/edit", json={**body, "add": [click], **fields})


def read_times(path, video="a", subset=None):
    return sorted(span.start for span in read_labels(path, subset).videos[video].annotations)


def test_concurrent_servers_lose_no_click(create_client, tmp_path):
    clients, times = [create_client(), create_client()], [index / 20 for index in range(30)]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(post_click, clients * 15, times))
    assert read_times(tmp_path / "labels.csv") == times


def test_edit_on_disk_is_kept(create_client, tmp_path):
    client, path = create_client(), tmp_path / "labels.csv"
    post_click(client, 0.5)
    path.write_text(path.read_text() + "b,1.5,1.5,close,\n")
    post_click(client, 1)
    assert (read_times(path), read_times(path, "b")) == ([0.5, 1], [1.5])


@pytest.mark.parametrize(
    "text", ["video,start,end,label\na,soon,,open", "video,time,label,note\na,1,open,x", ""]
)
def test_invalid_empty_or_extended_file_is_not_overwritten(create_client, tmp_path, text):
    client, path = create_client(), tmp_path / "labels.csv"
    post_click(client, 0.5)
    path.write_text(text)
    response = client.post("/api/rename", json={"file": str(path), "old": "open", "new": "shut"})
    assert response.status_code == 400
    assert path.read_text() == text


def test_repeated_edit_adds_one_click(create_client, tmp_path):
    client = create_client()
    assert [post_click(client, 0.5).status_code for _ in range(2)] == [200, 200]
    assert read_times(tmp_path / "labels.csv") == [0.5]


def test_edit_for_another_label_file_is_deferred(create_client, tmp_path):
    assert post_click(create_client(), 0.5, file="other.csv").status_code == 409
    assert not (tmp_path / "labels.csv").exists()


@pytest.mark.parametrize(
    ("name", "text", "fps"),
    [
        ("sheet.csv", "Video,Time,Label,Note\na.mp4,0:01.5,open,check this\n", None),
        ("frames.csv", "video,time,label\na,15,open\n", "10"),
        (
            "truth.json",
            '{"database": {"a": {"annotations": [{"segment": [1.5, 2], "label": "open"}]}}}',
            None,
        ),
    ],
)
def test_other_format_is_saved_to_a_copy(create_client, tmp_path, name, text, fps):
    source = tmp_path / name
    source.write_text(text)
    for time in (0.5, 1):  # The second server must continue from the copy.
        post_click(create_client(name, fps), time)
    assert source.read_text() == text
    assert read_times(tmp_path / f"{name}.tvdeploy.csv") == [0.5, 1, 1.5]


def test_copy_replaces_its_source_in_a_directory(create_client, tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/a.csv").write_text("Video,Time,Label\na,1.5,open\n")
    post_click(
        create_client("tables/a.csv"), 1, remove=[{"start": 1.5, "end": 1.5, "label": "open"}]
    )
    assert read_times(tmp_path / "tables") == [1]


def test_source_that_is_newer_than_its_copy_is_rejected(create_client, tmp_path):
    (tmp_path / "sheet.csv").write_text("Video,Time,Label\na,1.5,open\n")
    post_click(create_client("sheet.csv"), 1)
    os.utime(tmp_path / "sheet.csv.tvdeploy.csv", (0, 0))
    with pytest.raises(InputError, match=r"sheet\.csv changed after"):
        create_client("sheet.csv")


def test_table_saved_by_a_spreadsheet_is_edited_in_place(create_client, tmp_path):
    client, path = create_client(), tmp_path / "labels.csv"
    path.write_text('\ufeff"video";"start";"end";"label"\r\na;0,5;0,5;open\r\n')
    post_click(client, 1)
    assert read_times(path) == [0.5, 1]


def test_new_file_is_edited_in_place_with_fps(create_client, tmp_path):
    for times in ([1, 1.5], [0]):
        client = create_client(fps="10")
        assert all(post_click(client, time).is_success for time in times)
    assert read_times(tmp_path / "labels.csv") == [0, 1, 1.5]


def test_edit_is_saved_while_its_video_is_missing(create_client, tmp_path):
    client = create_client()
    (tmp_path / "videos/a.mp4").unlink()
    post_click(client, 1)
    assert read_times(tmp_path / "labels.csv") == [1]


@pytest.mark.parametrize("name", ["day\\c", "c  d", "=1", "007", "e\u0301"])
@pytest.mark.parametrize("label", ["\u0645\u06cc\u200c\u0631", "007"])
def test_unusual_names_survive_restart(create_client, tmp_path, name, label):
    (tmp_path / "videos/a.mp4").rename(tmp_path / f"videos/{name}.mp4")
    (tmp_path / "videos/b.mp4").rename(tmp_path / os.fsdecode(b"videos/caf\xe9.mp4"))
    (video,) = (client := create_client()).get("/api/project").json()["videos"]
    post_click(client, 1, label, video=video["name"])
    body = create_client().get("/api/annotations", params={"video": video["name"]}).json()
    assert body["annotations"] == [{"start": 1, "end": 1, "label": label}]


def test_names_that_differ_only_in_spacing_are_rejected(create_client, tmp_path):
    shutil.copy(tmp_path / "videos/a.mp4", tmp_path / "videos/a .mp4")
    with pytest.raises(InputError, match="both video 'a'"):
        create_client()


def test_new_video_joins_no_validation_or_test_subset(create_client, tmp_path):
    (path := tmp_path / "labels.csv").write_text("video,time,label,subset\nb,1,x,val\nc,1,x,test")
    post_click(create_client(), 1)
    assert read_times(path, subset="train") == [1]


def test_duration_with_variable_frame_rate_includes_last_frame(create_client, tmp_path):
    selection = "select='lt(t,2)+not(mod(n,10))'"
    command = [
        "ffmpeg",
        "-f",
        "lavfi",
        "-i",
        "testsrc=s=64x48:r=25:d=6",
        "-vf",
        selection,
        "-fps_mode",
        "vfr",
    ]
    subprocess.run([*command, "-pix_fmt", "yuv420p", tmp_path / "videos/c.mp4"], check=True)
    media = create_client().get("/api/media", params={"video": "c"}).json()
    assert media["chunk_seconds"] is None
    assert 5.6 < media["duration"] <= 6


def test_listed_video_is_fully_reviewed_and_new_video_is_not(create_client, tmp_path):
    (path := tmp_path / "labels.csv").write_text("video,time,label\na,1,open\n")
    client = create_client()
    for video in "ab":
        post_click(client, 0.5, video=video, review=[[0, 0.5]])
    assert [video.reviewed for video in read_labels(path).videos.values()] == [None, [(0, 0.5)]]
    assert [video["reviewed"] for video in client.get("/api/project").json()["videos"]] == [1, 0.25]


@pytest.mark.parametrize("label", ["", "(Reviewed)", "a\x1b[0m"])
def test_invalid_label_is_rejected(create_client, label):
    assert post_click(create_client(), 1, label).status_code == 422


@pytest.mark.parametrize(
    "headers",
    [{"Host": "site.example"}, {"Origin": "http://site.example"}, {"Sec-Fetch-Site": "cross-site"}],
)
def test_other_origin_or_host_is_refused(create_client, headers):
    assert create_client().get("/api/project", headers=headers).status_code == 403


def test_only_videos_inside_directory_are_served(create_client, tmp_path):
    outside = shutil.copy(tmp_path / "videos/a.mp4", tmp_path / "outside.mp4")
    (tmp_path / "videos/link.mp4").symlink_to(outside)
    client = create_client()
    names = ["a", "link", "../outside", str(outside)]
    statuses = [
        client.get("/api/media/content", params={"video": name}).status_code for name in names
    ]
    assert statuses == [200, 404, 404, 404]
    assert client.get("/..%2Fapplication.py").status_code == 404


def test_training_without_reviewed_range_is_rejected(create_client):
    post_click(client := create_client(), 1)
    assert "press R" in client.post("/api/train").json()["error"]["message"]


def test_model_of_other_labels_is_not_replaced(shared_video_model, tmp_path):
    directory, own_labels = (
        shared_video_model.directory,
        shared_video_model.data_directory / "labels.csv",
    )
    predictor = Predictor(directory, own_labels)
    assert predictor.get_output_directory(own_labels) == directory
    assert predictor.get_output_directory(tmp_path / "labels.csv").name == "model-retrained"
