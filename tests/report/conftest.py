"""The report's page in headless Chromium."""

import shutil
from urllib.parse import urlencode

import pytest

from pytest_gpulimits.report.render import render_html


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def open_page(browser, tmp_path):
    """`open_page(matrix, view="checks")` shows that matrix. An error in a script fails the test."""
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: errors.append(error))

    def open_page(matrix, width=1200, **fragment):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        path.write_text(render_html(matrix), "utf-8")
        page.set_viewport_size({"width": width, "height": 700})
        page.goto(f"{path.as_uri()}#{urlencode(fragment)}")
        return page

    yield open_page
    page.close()
    assert not errors
