"""The page of `tvdeploy annotate`, in a headless browser."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from tests.support import start_server, wait_until
from tests.video.synthetic_videos import RATE, write_video
from tvdeploy.data.reading import read_labels

UNTRUSTED_LABEL = "<b>=1+1"
READ_BRIGHTNESS_SCRIPT = """
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    context.drawImage(document.getElementById("player"), 0, 0, 1, 1);
    return context.getImageData(0, 0, 1, 1).data[1];
"""


class AnnotationPage:
    def __init__(self, browser, url, label_path):
        self.browser, self.url, self.label_path = browser, url, label_path

    def load_page(self, video=""):
        self.browser.get("about:blank")
        self.browser.get(f"{self.url}/#video={video}")
        wait_until(lambda: not self.find_element("#overlay").is_displayed())

    def find_element(self, selector):
        return self.browser.find_element("css selector", selector)

    def get_text(self, selector):
        return self.browser.execute_script(
            "return document.querySelector(arguments[0]).textContent", selector
        )

    def press_keys(self, keys, modifier=None):
        actions = ActionChains(self.browser, duration=0)
        if modifier:
            actions.key_down(modifier).send_keys(keys).key_up(modifier).perform()
        else:
            actions.send_keys(keys).perform()

    def add_label(self, name):
        self.find_element("#new-label input").send_keys(name, Keys.ENTER)

    def list_label_names(self):
        return self.browser.execute_script(
            "return [...document.querySelectorAll('#labels input')].map((input) => input.value)"
        )

    def read_saved_video(self, name="a"):
        wait_until(lambda: self.get_text("#save-status") == "Saved")
        return read_labels(self.label_path).videos[name]

    def read_saved_spans(self, name="a"):
        return [
            (span.start, span.end, span.label) for span in self.read_saved_video(name).annotations
        ]

    def list_shown_spans(self, count):
        """Select each label from the start of the video, and return their descriptions."""
        texts = [self.get_text("#selection")]
        for _ in range(count):
            self.press_keys("k")
            wait_until(lambda: self.get_text("#selection") != texts[-1])
            texts.append(self.get_text("#selection"))
        return texts[1:]


@pytest.fixture
def open_page(browser, tmp_path):
    """Starts a server on videos/ and labels.csv, and loads its page."""
    (tmp_path / "videos").mkdir()
    write_counting_video(tmp_path / "videos/a.mp4")

    @contextmanager
    def start_page(*flags, video=""):
        with start_server("annotate", "videos", "--labels=labels.csv", *flags, cwd=tmp_path) as (
            _,
            url,
        ):
            page = AnnotationPage(browser, url, tmp_path / "labels.csv")
            page.load_page(video)
            yield page
            browser.get("about:blank")

    return start_page


def write_counting_video(path, **options):
    """Write 5 s in which the brightness of a frame is 5 times its index."""
    write_video(path, (np.full((48, 64, 3), 5 * index, np.uint8) for index in range(50)), **options)


def test_labels_survive_reload_and_restart(open_page):
    expected = ["open · 0:01.00", f"{UNTRUSTED_LABEL} · 0:02.00 to 0:02.25"]
    with open_page() as page:
        page.add_label("open")
        page.add_label(UNTRUSTED_LABEL)
        for key in "12":
            page.press_keys(Keys.RIGHT, Keys.SHIFT)
            page.press_keys(key)
        page.press_keys(2 * Keys.RIGHT + "]")
        assert page.read_saved_spans() == [(1, 1, "open"), (2, 2.25, UNTRUSTED_LABEL)]
        assert page.read_saved_video().reviewed == [(0, 2)]
        page.load_page()
        assert page.list_shown_spans(2) == expected
    with open_page() as page:
        assert page.list_shown_spans(2) == expected
        assert not page.browser.find_elements("css selector", "b")


def test_delete_undo_redo_and_rename_are_saved(open_page, tmp_path):
    (tmp_path / "labels.csv").write_text("video,time,label\na,1,open\na,2,open\n")
    with open_page() as page:
        page.press_keys("k" + Keys.DELETE)
        assert page.read_saved_spans() == [(2, 2, "open")]
        page.find_element("#labels input").send_keys(Keys.END, "ed", Keys.ENTER)
        page.press_keys("z", Keys.CONTROL)
        assert page.read_saved_spans() == [(1, 1, "opened"), (2, 2, "opened")]
        page.press_keys("y", Keys.CONTROL)
        assert page.read_saved_spans() == [(2, 2, "opened")]


def test_keys_without_an_edit_change_no_label(open_page, tmp_path):
    (path := tmp_path / "labels.csv").write_text("video,time,label\na,4,open\na,0,(reviewed)\n")
    with open_page() as page:
        page.press_keys("1", Keys.ALT)
        page.find_element("#labels input").send_keys("x", Keys.ESCAPE)
        page.press_keys("k ")
        wait_until(lambda: page.get_text("#time") == "0:05.00 / 0:05.00")
        wait_until(lambda: page.get_text("#play") == "Play")
        page.press_keys("[")  # A start after the end moves the click.
        assert page.read_saved_spans() == [(5, 5, "open")]
        assert read_labels(path).videos["a"].reviewed == []


def test_undo_skips_label_that_changed_on_disk(open_page, tmp_path):
    (path := tmp_path / "labels.csv").write_text("video,time,label\na,1,open\n")
    with open_page() as page:
        page.press_keys("k" + Keys.RIGHT + "]")
        assert page.read_saved_spans() == [(1, 1.15, "open")]
        path.write_text(path.read_text().replace("open", "shut"))
        wait_until(lambda: len(page.browser.find_elements("css selector", "#labels li")) == 2)
        page.press_keys("z", Keys.CONTROL)
        assert page.read_saved_spans() == [(1, 1.15, "shut")]


def test_edit_is_saved_once_invalid_file_is_repaired(open_page, tmp_path):
    (path := tmp_path / "labels.csv").write_text("video,time,label\na,1,open\n")
    with open_page() as page:
        path.write_text("video,time,label\na,1,open\na,soon,open\n")
        page.press_keys("1")
        wait_until(lambda: page.get_text("#save-status") == "Not saved")
        path.write_text("video,time,label\na,1,open\na,3,open\n")
        assert [start for start, *_ in page.read_saved_spans()] == [0, 1, 3]


def test_player_shows_frame_of_its_time(open_page, tmp_path):
    write_counting_video(tmp_path / "videos/late.ts", times=7 + np.arange(50) / RATE)
    write_counting_video(tmp_path / "videos/old.avi")
    with open_page() as page:
        for name in ("a", "late", "old"):
            page.load_page(name)
            page.press_keys(4 * Keys.RIGHT, Keys.SHIFT)
            page.press_keys(3 * Keys.RIGHT)
            wait_until(lambda: page.get_text("#time") == "0:04.35 / 0:05.00")
            wait_until(
                lambda: abs(page.browser.execute_script(READ_BRIGHTNESS_SCRIPT) - 5 * 43) <= 2
            )


def test_playing_transcoded_video_from_a_click_to_its_end_reviews_it(open_page, tmp_path):
    write_counting_video(tmp_path / "videos/old.avi")
    with open_page(video="old") as page:
        page.add_label("open")
        page.press_keys("1... ")
        wait_until(lambda: page.read_saved_video("old").reviewed == [(0, 5)])


def test_trained_prediction_is_accepted_into_file(
    open_page, shared_video_model, tiny_backbone, tmp_path
):
    source = shared_video_model.data_directory
    shutil.copytree(source / "videos", tmp_path / "videos", dirs_exist_ok=True)
    spans = [
        (name, span)
        for name, video in read_labels(source / "labels.csv", "train").videos.items()
        for span in video.annotations
    ]
    lines = [f"{name},{(span.start + span.end) / 2},{span.label}" for name, span in spans]
    (tmp_path / "labels.csv").write_text("\n".join(["video,time,label", *lines]))
    with open_page("--backbone", tiny_backbone, "--epochs=8", video="take5") as page:
        page.find_element("#train").click()
        wait_until(page.find_element("#training-progress").is_displayed)
        wait_until(lambda: "to accept or reject" in page.get_text("#selection"), timeout=300)
        page.press_keys("n" + "x" * (int(page.get_text("#selection").split()[0]) - 1) + Keys.ENTER)
        ((start, end, label),) = page.read_saved_spans("take5")
    truth = read_labels(source / "labels.csv", "val").annotations
    assert any(span.label == label and span.start < (start + end) / 2 < span.end for span in truth)


def test_renamed_label_applies_to_predictions_after_reload(open_page, shared_video_model, tmp_path):
    shutil.copy(shared_video_model.input_path, tmp_path / "videos")
    with open_page("--model", shared_video_model.directory, video="take5") as page:
        wait_until(lambda: "to accept or reject" in page.get_text("#selection"))
        page.press_keys("n" + Keys.ENTER)
        ((*_, label),) = page.read_saved_spans("take5")
        expected = [f"{name}s" if name == label else name for name in page.list_label_names()]
        wait_until(lambda: page.browser.find_elements("css selector", "#labels .count:not(:empty)"))
        inputs = page.browser.find_elements("css selector", "#labels input")
        inputs[expected.index(f"{label}s")].send_keys(Keys.END, "s", Keys.ENTER)
        page.read_saved_spans("take5")
        page.load_page("take5")
        wait_until(lambda: "to accept or reject" in page.get_text("#selection"))
        assert page.list_label_names() == expected
