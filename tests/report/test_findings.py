"""The report's list of findings."""

from dataclasses import replace

import pytest

from pytest_gpulimits.report.files import read_record, write_record
from pytest_gpulimits.report.findings import merged_findings
from pytest_gpulimits.report.record import FindingRecord
from pytest_gpulimits.report.render import render_markdown, render_text

from .browsing import names
from .fleet import EMULATED, GIB, H100, HOSTILE, merged, result, run

OVERFLOW = FindingRecord("kernel@abc123", "an overflow", 8 * GIB, reproducer="run(x)")
GRID = FindingRecord("op@grid.y", "a refused launch", 2**20, known="rule", scope="a.op")
STRIDES = FindingRecord("op:strided-x", HOSTILE, 2**24, everyday=True, scope="a.op")


def runs():
    known = replace(OVERFLOW, known="marker", nbytes=4 * GIB, other_ids=("op:large",))
    namesake = replace(STRIDES, scope="b.op", nbytes=2**25, known="rule")
    return (
        run(
            H100,
            result("a", "failed", findings=(STRIDES, GRID, OVERFLOW)),
            result("b", "xfailed", ran=True, findings=(namesake, known), gone=("op:far-x",)),
            result("caught", findings=(replace(GRID, id="op@grid.z"),)),
        ),
        run(EMULATED, result("a", "xfailed", ran=True, findings=(GRID,))),
    )


def test_each_is_listed_once_in_order_and_the_new_are_marked():
    listed = [
        (each.first.id, each.is_new, each.tests, len(each.hardware), each.first.nbytes)
        for each in merged_findings(merged(*runs()))
    ]
    assert listed == [
        ("op:strided-x", True, ["a"], 1, 2**24),
        ("op:strided-x", False, ["b"], 1, 2**25),
        ("op@grid.y", False, ["a"], 2, 2**20),
        ("kernel@abc123", True, ["a", "b"], 1, 4 * GIB),
    ]


def test_the_record_keeps_them(tmp_path):
    write_record(tmp_path / "run.json", runs()[0])
    assert read_record(tmp_path / "run.json") == runs()[0]


def test_the_summaries_open_with_the_new_ones():
    markdown = render_markdown(merged(*runs()))
    new, known = markdown.split("### ")[1].split("<details><summary>Known findings</summary>")
    assert "- New findings: **2** of 4" in markdown
    assert new.index("op:strided-x") < new.index(
        "| an overflow | 4 GiB | <code>a</code> and 1 more"
    )
    assert "op@grid.y" in known
    assert "<script>" not in markdown
    text = render_text(merged(*runs()))
    assert "Findings: 2 new, 2 known\n  op:strided-x (new) in a\n" in text
    assert "  kernel@abc123 (new) in a and 1 more\n      an overflow (4 GiB)\n" in text


@pytest.mark.slow
def test_the_page_lists_filters_and_opens_them(open_page):
    page = open_page(merged(*runs()))
    page.get_by_role("link", name="New, of 4 findings").click()
    assert names(page) == ["op:strided-x", "op:strided-x", "op@grid.y", "kernel@abc123"]
    page.get_by_label("Status").select_option("new")
    assert names(page) == ["op:strided-x", "kernel@abc123"]
    page.get_by_role("button", name="kernel@abc123").click()
    assert page.locator("#findings .reproducer pre").inner_text() == "run(x)"
    assert page.title() == "GPU tests: not healthy"
