import json
import re
from dataclasses import replace

import pytest
from hypothesis import example, given, settings

from pytest_gpulimits.report.escaping import one_line, visible
from pytest_gpulimits.report.matrix import merge
from pytest_gpulimits.report.record import MissedRecord, TrialRecord
from pytest_gpulimits.report.render import render_html, render_markdown, render_text

from .documents import Document
from .fleet import EMULATED, H100, HOSTILE, HOSTILE_SHOWN, SMALL, merged, result, run, texts, trial


def saying(text):
    """Return a matrix with this text in every field of a record that can hold text."""
    machine = replace(H100, host=text, name=text, arch=text, driver=text, runtime=text)
    trials = (TrialRecord(text, text, "failed", text, op=text, message=text, reproducer=text),)
    test = result(text, "failed", reason=text, fault=text, need=1, start=1, stop=2, trials=trials)
    test = replace(test, message=text)
    missed = [MissedRecord(text, "not reached", text)]
    return merge({text: replace(run(machine, test, complete=False), missed=missed)})


def test_what_cannot_be_seen_is_spelt_out():
    assert visible(HOSTILE) == HOSTILE_SHOWN
    assert visible("größe 大\u202e\t") == r"größe 大\u202e\t"


@settings(max_examples=25)
@given(texts)
@example(HOSTILE)
def test_text_stays_text_in_the_page(text):
    page = Document(render_html(saying(text)).encode().decode())
    assert page.tags == Document(render_html(saying("plain"))).tags
    assert visible(text) in page.texts("td")
    (data,) = page.texts("script", id="data")
    assert "<" not in data
    assert json.loads(data)["rows"][0][0] == visible(text)


@settings(max_examples=40)
@given(texts)
@example(HOSTILE)
@example("_a_ __b__ ~~c~~ [d](e) ![f](g) <http://h> \\")
def test_text_stays_text_in_markdown(text):
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])
    page = Document(parser.render(render_markdown(saying(text)).encode().decode()))
    assert page.tags == Document(parser.render(render_markdown(saying("plain")))).tags
    assert page.texts("code") == [visible(text)] * 3
    assert page.texts("td")[-1].endswith(visible(one_line(text)))


@settings(max_examples=25)
@given(texts)
@example(HOSTILE)
def test_text_stays_on_its_line_in_the_terminal(text):
    lines = render_text(saying(text)).split("\n")
    assert len(lines) == len(render_text(saying("plain")).split("\n"))
    assert all(map(str.isprintable, lines))
    assert f"  {visible(text)}" in lines


def nightly():
    extra = result("extra", "skipped", skip="too small", reason="needs 40 GiB")
    broken, wraps = result("broken", "error", ran=True), result("wraps", "failed", reason="at 2^32")
    trials = trial("passed", 4096), trial("not checked", reason="needs\n9 GiB", what="axis 1 of x")
    return merged(
        run(SMALL, result("fine", trials=trials), broken, result("wraps"), extra),
        run(EMULATED, broken, wraps, complete=False),
    )


def test_the_terminal_form():
    assert render_text(nightly()).splitlines() == [
        "Not healthy: 2 tests failed, 1 test never ran on real hardware, "
        "1 empty or incomplete record",
        "4 tests in 2 runs, on 2 kinds of hardware",
        "  H100 (sm_90, 16 GiB)",
        "  MI300X (emulated, gfx942, 8 GiB)",
        "1.json is incomplete: it ended early",
        "",
        "Failed everywhere it ran: 1",
        "  broken",
        "      error on H100 (sm_90, 16 GiB) at ci-1 and 1 more",
        "",
        "Failed on one kind only: 1",
        "  wraps",
        "      failed on MI300X (emulated, gfx942, 8 GiB) at ci-2: at 2^32",
        "",
        "Never ran on real hardware: 1",
        "  extra",
        "      skipped: needs 40 GiB",
        "",
        "Ran without failing: 1",
        "",
        "Not past 2^31 elements on real hardware: 1 of 1 check",
        "  fine",
        "      passed up to 4,096 elements on real hardware",
        "      axes not checked: needs 9 GiB",
    ]


def test_the_markdown_form():
    text = render_markdown(nightly())
    names = re.findall("<code>(.*)</code>", text)
    assert names == ["1.json", "broken", "wraps", "extra", "fine", "fine"]
    assert "| <code>extra</code> | skipped (too small) | | skipped: needs 40 GiB |\n" in text
    assert "**no** | passed up to 4,096 elements on real hardware | 1 | 0 | 0 | 1 | axes" in text
    assert "**Not healthy:** 2 tests failed" in text
    assert "Left out" not in text


def test_long_summaries_are_cut_and_say_so():
    tests = [result(f"{n:04}" + "|大" * 200, "skipped", reason="&" * 5000) for n in range(1200)]
    matrix = merged(run(H100, *tests))
    text = render_markdown(matrix)
    assert 2**19 < len(text.encode()) < 2**20
    assert f"Left out to keep this short: {1200 - text.count('<code>'):,} tests." in text
    assert "and 1,190 more; --html FILE lists them all" in render_text(matrix)
