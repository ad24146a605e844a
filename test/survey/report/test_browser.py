"""The report in a real Chromium, moved away from its run folder."""

import base64
import shutil

import cv2
import numpy as np
import pytest
from made_runs import make_finding, make_placement, make_surveyed_run
from playwright.sync_api import expect, sync_playwright

from rail_recon.survey.report import write_report

pytestmark = pytest.mark.browser

SOURCE = "Zürich </title></script><img src=x onerror=\"document.title='run'\"> {{ 7*7 }} & co.mp4"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    findings = [make_finding(90, 2.3), make_finding(1000, 1.2, side="right"), make_finding(1100, 1.9)]
    run = make_surveyed_run(folder / "run", map(make_placement, range(1200)), findings, range(10), source=SOURCE)
    return write_report(run).rename(folder / "alone #1.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def page(browser, address):
    page, faults, requests = browser.new_page(offline=True), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert faults == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


def order(page):
    return page.locator("#findings tbody button").all_inner_texts()


def drawn(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    pixels = page.evaluate("document.querySelector('canvas').toDataURL('image/jpeg')")
    return cv2.imdecode(np.frombuffer(base64.b64decode(pixels.partition(",")[2]), np.uint8), cv2.IMREAD_GRAYSCALE)


def test_a_name_with_markup_stays_text_and_the_verdict_is_on_the_first_screen(page):
    assert page.title() == f"Clearance survey: {SOURCE}"
    assert page.inner_text("h1") == SOURCE
    expect(page.get_by_text("1 object inside the profile")).to_be_in_viewport()
    expect(page.locator("#observed")).to_be_in_viewport()


def test_the_list_sorts_by_value_and_opens(page):
    assert order(page) == ["2", "3", "1"]
    page.get_by_role("button", name="Place").click()
    assert order(page) == ["1", "2", "3"]
    page.get_by_role("button", name="From centre").dblclick()
    assert order(page) == ["1", "3", "2"]
    expect(page.locator("#f1 img")).to_be_hidden()
    page.click("#f1 td >> nth=2")
    expect(page.locator("#f1 svg .points")).to_be_visible()
    assert page.locator("#f1 img").evaluate("picture => picture.naturalWidth") == 160
    page.click("#clearance a[href='#f3']")
    expect(page.locator("#f3 img")).to_be_visible()


def test_the_map_is_drawn_turns_and_goes_to_a_finding(page):
    expect(page.locator("#map output")).to_have_text("1,001 m")
    first = drawn(page)
    assert np.mean(np.abs(np.diff(first.astype(int), axis=1)) > 20) > 0.005
    page.drag_and_drop("canvas", "canvas", source_position={"x": 300, "y": 200}, target_position={"x": 500, "y": 200})
    assert np.mean(cv2.absdiff(drawn(page), first) > 20) > 0.01
    page.click("#f1 button")
    page.click("#f1 [data-finding]")
    expect(page.locator("#map output")).to_have_text("90 m")


def test_print_shows_every_picture_and_no_controls(page):
    page.emulate_media(media="print")
    assert [picture.is_visible() for picture in page.locator("#findings img").all()] == [True] * 3
    expect(page.locator("#map input")).to_be_hidden()
    assert 2 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 4


def test_a_phone_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380
