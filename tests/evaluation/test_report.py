"""The HTML report, in a headless browser."""

import shutil

import numpy as np
import pytest

from tests.video.synthetic_videos import write_video
from tvdeploy.archive import infer

VIDEO_SECONDS = 45
# HTML, Matplotlib's math text, and a template placeholder.
UNTRUSTED_QUERY = r"</td><script>document.title='x'</script> $\frac$ $title door"


@pytest.fixture(scope="module")
def report_path(get_model, tmp_path_factory):
    model, directory = get_model("grounding"), tmp_path_factory.mktemp("report")
    feature_path = shutil.copy(model.input_path, directory / "clip.npy")
    images = (np.full((48, 64, 3), index // 2, np.uint8) for index in range(10 * VIDEO_SECONDS))
    video_path = write_video(directory / "clip.mp4", images)
    outputs = {"report": directory / "report.html", "plot": directory / "plot.png"}
    assert not infer(feature_path, [UNTRUSTED_QUERY], model=model.directory, **outputs).failures
    video_path.unlink()  # The report must be self-contained.
    return outputs["report"]


@pytest.fixture
def page(browser, report_path):
    from selenium.webdriver.support.wait import WebDriverWait

    browser.get(report_path.as_uri())
    WebDriverWait(browser, 20).until(lambda _: get_video_property(browser, "readyState") >= 2)
    return browser


def get_video_property(page, name):
    return page.execute_script(f"return document.querySelector('video').{name}")


def test_report_embeds_video(page):
    assert get_video_property(page, "duration") == pytest.approx(VIDEO_SECONDS, abs=0.2)


def test_report_embeds_plot(page):
    assert page.execute_script("return document.querySelector('img').naturalWidth") > 0


def test_timeline_click_seeks_video(page):
    from selenium.webdriver import ActionChains

    timeline = page.find_element("id", "timeline")
    offset_from_center = timeline.size["width"] // 4
    ActionChains(page).move_to_element_with_offset(
        timeline, offset_from_center, 0
    ).click().perform()
    assert get_video_property(page, "currentTime") == pytest.approx(0.75 * VIDEO_SECONDS, abs=0.2)


def test_segment_button_seeks_video(page):
    button = page.find_elements("tag name", "button")[-1]
    button.click()
    assert get_video_property(page, "currentTime") == pytest.approx(float(button.text), abs=0.01)


def test_report_escapes_query(page):
    assert page.title == "clip.npy"
    assert page.find_elements("tag name", "td")[3].text == UNTRUSTED_QUERY
