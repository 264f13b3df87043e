"""The page in headless Chromium, with 10,000 tests on 8 machines."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from pytest_gpulimits.report.render import render_html

from .documents import Document
from .fleet import GIB, H100, HOSTILE, HOSTILE_SHOWN, merged, result, run

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]


def _run(number):
    """Two claims of 1 GiB overlap at all times. Every 1000th test fails on the last machine."""
    tests = [result(HOSTILE, "skipped", skip="rule", reason=f"because {HOSTILE}")]
    for n in range(1, 10_000):
        outcome = "failed" if number == 7 and n % 1000 == 0 else "passed"
        facts = {"need": GIB, "wait": 2 if n == 500 else 0, "start": n, "stop": n + 2}
        tests.append(result(f"test_{n:04}", outcome, **facts))
    return run(replace(H100, name=f"GPU {number}"), *tests, complete=number != 3)


@pytest.fixture(scope="module")
def source():
    return render_html(merged(*map(_run, range(8))))


@pytest.fixture
def browse(source, tmp_path):
    def browse(script="", **fragment):
        """The script acts as a user would, and may `note` what it sees."""
        helpers = """
            const $ = (selector) => document.querySelector(selector);
            const note = (value) => document.body.append(
              Object.assign(document.createElement("pre"), {textContent: JSON.stringify(value)}));
        """
        page = tmp_path / "report.html"
        page.write_text(f"{source}<script>{helpers}{script}</script>", "utf-8")
        url = f"{page.as_uri()}#{urlencode(fragment)}"
        command = [CHROMIUM, *_FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", url]
        done = subprocess.run(command, capture_output=True, check=True, timeout=120)
        return Document(done.stdout.decode())

    return browse


def notes(page):
    return list(map(json.loads, page.texts("pre")))


def test_what_needs_attention_is_first_and_stays_text(browse):
    page = browse("$('.test').click(); note($('#incomplete').textContent)")
    failures = [f"test_{n}000" for n in range(1, 10)]
    assert page.texts("code")[:11] == [HOSTILE_SHOWN, *failures, "test_0001"]
    assert page.texts("dd") == [f"skipped: because {HOSTILE_SHOWN}"] * 8
    assert page.texts("title") == ["GPU tests"]
    assert "img" not in page.tags
    assert page.texts("span", id="count") == ["10,000 of 10,000 tests"]
    assert len(page.texts("code")) == 200
    assert notes(page) == ["Incomplete: 3.json ended before all tests had run."]


def test_a_link_sets_the_filters_and_the_controls_change_them(browse):
    script = """
        const look = () => note([$('#count').textContent, $('.test code')?.textContent]);
        const set = (id, value) => { $(id).value = value; $(id).oninput(); look(); };
        look();
        set('#q', '');
        set('#on', '0');
        set('#outcome', '');
        set('#q', 'BECAUSE <script> "\\'|');
        set('#q', '');
        $('[data-group=one]').click(); look();
        $('[data-group=rest]').click(); look();
        $('#more').click();
        note([document.querySelectorAll('.test').length, location.hash]);
    """
    assert notes(browse(script, q="test_7", outcome="failed")) == [
        ["1 of 10,000 tests", "test_7000"],
        ["9 of 10,000 tests", "test_1000"],
        ["0 of 10,000 tests", None],
        ["10,000 of 10,000 tests", HOSTILE_SHOWN],
        ["1 of 10,000 tests", HOSTILE_SHOWN],
        ["10,000 of 10,000 tests", HOSTILE_SHOWN],
        ["9 of 10,000 tests", "test_1000"],
        ["9,990 of 10,000 tests", "test_0001"],
        [400, "#on=0&group=rest"],
    ]


def test_each_run_has_a_timeline(browse):
    script = """
        const canvas = $('canvas'), middle = canvas.width / 2;
        const painted = (y) => canvas.getContext('2d').getImageData(middle, y, 1, 1).data[3] > 0;
        note([painted(FLOOR - 2), painted(FLOOR - 20)]);
        canvas.onmousemove({offsetX: middle});
        note($('output').textContent.match(/1 GiB  test_\\d+/g).length);
    """
    page = browse(script, view="memory")
    assert page.texts("figcaption") == [f"GPU {n} (sm_90, 80 GiB)" for n in range(8)]
    assert (
        "3.json on ci-1, incomplete · 9,999 claims · at most 2 GiB at once of 78 GiB"
        " · 1 test waited, 2 s in all"
    ) in page.texts("small")
    assert notes(page) == [[True, False], 2]
