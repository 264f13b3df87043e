"""The page in headless Chromium, driven by keyboard and mouse."""

import time
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from pytest_gpulimits.report.record import MissedRecord

from .browsing import names, paste
from .fleet import EMULATED, GIB, H100, HOSTILE, HOSTILE_SHOWN, SMALL, merged, result, run, trial

LONG = "tests/test_long.py::test_" + "x" * 150


def nightly():
    """Return three runs. The first lasts three hours, in which two tests wait."""
    many = [
        result(
            f"test_{n:03}", need=GIB, wait={7: 0.5, 90: 12}.get(n, 0), start=start, stop=start + 40
        )
        for n, start in enumerate(range(100, 10_100, 40))
    ]
    broken = result("broken", "failed", reason="at 2^32")
    hostile = result(HOSTILE, "skipped", skip="rule", reason=f"because {HOSTILE}", message=HOSTILE)
    gaps = trial("refused", reason="ValueError: too long"), trial("not checked", reason="no room")
    checked = result("far", trials=(trial("passed", 2**32),)), result("near", trials=gaps)
    runs = [
        run(H100, *many, *checked, broken, hostile, result("wraps"), result(LONG)),
        run(replace(SMALL, host="ci-7", fenced=True), broken, result("wraps", "failed")),
        run(EMULATED, result("emulated_only", "failed"), complete=False),
    ]
    runs[2] = replace(runs[2], missed=[MissedRecord("unreached", "not reached")])
    return [replace(each, started=time.time() - 9.5 * 3600) for each in runs]


@pytest.fixture
def visit(open_page):
    def visit(runs=None, **options):
        return open_page(merged(*(runs or nightly())), **options)

    return visit


def focused(page):
    return page.evaluate("document.activeElement.textContent")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_the_first_screen_says_whether_last_night_is_healthy(visit):
    page = visit()
    assert page.inner_text("#verdict").splitlines()[0] == (
        "Not healthy: 3 tests failed, 3 tests never ran on real hardware, "
        "1 empty or incomplete record."
    )
    assert "2.json is incomplete: 1 test not reached" in page.inner_text("#verdict")
    assert "The newest run started 9 hours ago" in page.inner_text("header")
    assert page.locator(".tile .bad").all_text_contents() == [
        "3 Failed",
        "2 Failed everywhere it ran",
        "1 Failed on one kind only",
    ]
    assert names(page)[:5] == ["broken", "emulated_only", "wraps", HOSTILE_SHOWN, "unreached"]
    assert "failed on H100 (sm_90, 16 GiB, fenced) at ci-7" in page.inner_text(".test >> nth=2")
    page.click("[data-group=never]")
    assert names(page) == ["emulated_only", HOSTILE_SHOWN, "unreached"]
    assert visit([run(H100, result("fine"))]).inner_text("#verdict").startswith("Healthy:")


@pytest.mark.parametrize("width", [1200, 400])
def test_the_keyboard_goes_through_and_past_the_rows(visit, width):
    page = visit(width=width)
    while focused(page) != "Runs":
        press(page, "Tab")
    press(page, *["Tab"] * 5, "Shift+Tab", "Shift+Tab", "Shift+Tab", "Shift+Tab", "Enter")
    assert names(page) == ["broken", "emulated_only", "wraps"]
    press(page, *["Tab"] * 11)
    assert focused(page) == "broken"
    press(page, "Enter")
    assert page.get_by_role("button", name="broken", expanded=True).count() == 1
    assert page.locator("dt small").all_text_contents() == ["ci-1, in 0.json", "ci-7, in 1.json"]
    press(page, "Space")
    assert page.locator("dl").count() == 0
    press(page, "Tab", "Tab", "Tab")
    assert focused(page) == "Back to the top"


def test_a_focused_row_leaves_other_keys_alone_and_stays_in_sight(visit):
    page = visit()
    page.locator(".test button").first.focus()
    page.evaluate("addEventListener('keydown', (event) => window.taken = event.defaultPrevented)")
    press(page, "Control+c")
    assert page.evaluate("window.taken") is False
    page.locator(".test button").last.focus()
    press(page, "Tab", "Enter")
    assert (len(names(page)), focused(page)) == (258, names(page)[200])
    # Scroll the row above under the sticky header, and go back to it.
    page.evaluate("scrollBy(0, document.activeElement.getBoundingClientRect().top - 60)")
    press(page, "Shift+Tab")
    header = page.locator("#matrix thead").bounding_box()
    assert header["y"] == 0
    covered = "(y) => !document.elementFromPoint(60, y).closest('thead')"
    assert not any(page.evaluate(covered, y) for y in range(2, int(header["height"]), 8))
    assert page.locator(":focus").bounding_box()["y"] >= header["height"]
    before = page.evaluate("scrollY")
    press(page, "PageDown")
    page.wait_for_function("(before) => scrollY > before + 200", arg=before)


def test_every_view_fits_in_400_pixels(visit):
    page = visit(width=400)
    assert page.locator(".tiles").bounding_box()["y"] < 400
    for view in ("Tests", "Checks", "Memory", "Runs"):
        page.click(f"nav >> text={view}")
        if view in ("Tests", "Checks"):
            page.click("section:not([hidden]) .test")
        assert page.evaluate("document.documentElement.scrollWidth") == 400, view


def test_a_link_names_hardware_by_what_it_is(visit):
    page = visit()
    page.select_option("#on", index=2)
    small = "H100 (sm_90, 16 GiB, fenced)"
    assert page.url.endswith(urlencode({"on": small}))
    large, *others = nightly()
    assert names(visit(others, on=small)) == ["broken", "wraps"]
    page = visit([large, others[1]], on=small)
    assert names(page) == []
    assert f"on {small}, which no record in this report is from" in page.inner_text(".notice")
    assert names(visit(others, on="MI300X (emulated, gfx942, 8 GiB)", outcome="not run")) == [
        "unreached"
    ]


def test_a_link_to_an_empty_group_says_so_and_can_be_undone(visit):
    page = visit([run(H100, result("fine"))], group="one")
    assert page.inner_text(".notice span") == "Nothing matches: Failed on one kind only"
    page.click(".notice button")
    assert names(page) == ["fine"]


@pytest.mark.parametrize(("kinds", "width"), [(10, 1366), (20, 1366), (10, 400)])
def test_many_kinds_of_hardware_keep_their_counts(visit, kinds, width):
    cards = [replace(H100, name=f"NVIDIA H100 80GB HBM{n}") for n in range(kinds)]
    page = visit([run(card, result(LONG, "failed")) for card in cards], width=width)
    assert page.locator("thead small.bad:visible").all_text_contents() == ["1 failed"] * kinds
    tops = {cell.bounding_box()["y"] for cell in page.locator(".test td").all()}
    assert len(tops) == (1 if width == 1366 else kinds)
    if kinds == 10:
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_healthy_page_goes_out_of_date(visit):
    page = visit([run(H100, result("fine"))])
    page.clock.set_fixed_time(time.time() + 9.5 * 86400)
    page.reload()
    assert page.inner_text("#verdict.warn").endswith("the newest started 9 days ago.")


def test_back_undoes_each_change(visit):
    page = visit(outcome="failed")
    page.click("#q")
    page.keyboard.type("AT 2^")
    assert names(page) == ["broken"]
    page.click("nav >> text=Runs")
    page.go_back()
    assert (names(page), page.input_value("#q")) == (["broken"], "AT 2^")
    page.go_back()
    assert (names(page), page.input_value("#q")) == (["broken", "emulated_only", "wraps"], "")


def test_text_stays_text(visit):
    page = visit(q="because <script>")
    page.click(".test")
    with_break = HOSTILE_SHOWN.replace(r"\n", "\n")
    assert page.inner_text("dd p") == f"skipped: because {with_break}"
    page.click("text=Copy message")
    assert paste(page) == with_break
    assert (page.title(), page.locator("img").count()) == ("GPU tests: not healthy", 0)


def test_checks_that_never_passed_the_limit_come_first(visit):
    page = visit()
    page.click("nav >> text=Checks")
    assert names(page) == ["near", "far"]
    cells = page.locator("#checks .badge").all_text_contents()
    assert cells == ["no", "1", "1", "yes", "1"]
    assert "axes refused: ValueError: too long" in page.inner_text("#checks .test")
    page.click("#checks .test")
    assert page.locator(".trials span").all_text_contents() == [
        *("not checked", "axes: axis 0 of x · no room"),
        *("refused", "axes: axis 0 of x · ValueError: too long"),
    ]


def test_checks_are_filtered_and_a_search_finds_the_reason_of_a_trial(visit):
    page = visit(q="too long")
    assert names(page) == ["near"]
    page.click("nav >> text=Checks")
    assert names(page) == ["near"]
    page.click("#checks .in-force button")
    page.select_option("[data-filter=past]", "yes")
    assert names(page) == ["far"]
    page.select_option("[data-filter=verdict]", "refused")
    assert names(page) == []
    page.click("nav >> text=Tests")
    page.click("text=Not past 2^31 elements, of 2 checks")
    assert names(page) == ["near"]


def test_each_op_of_a_test_has_its_own_row_and_trials(visit):
    trials = trial("passed", 2**32, op="far"), trial("passed", 8, check=1, op="near")
    page = visit([run(H100, result("both", trials=trials))], view="checks")
    assert page.locator("[data-label='past 2^31']").all_text_contents() == ["no", "yes"]
    page.click("#checks .test")
    assert page.locator("dd h3, .trials div").all_text_contents() == [
        *("Check 2: near", "axes: axis 0 of x · 8 elements")
    ]


def test_a_wait_is_blamed_on_what_was_in_its_way_and_the_rest_can_be_opened(visit):
    tests = [
        result("long", need=GIB, start=1, stop=50),
        result("unmarked", start=1, stop=40),
        result("alone", whole=True, wait=45, start=50, stop=51),
        result("queued", wait=41, start=51, stop=52),
        result("small", need=GIB, wait=40, start=51, stop=52),
    ]
    page = visit([run(H100, *tests)], view="memory")
    page.locator(".waits summary").first.click()
    page.wait_for_selector(".waits details small")
    assert page.locator(".waits tbody :is(code, small, summary)").all_text_contents() == [
        *("alone", "behind long (1 GiB)", "and 1 more", "unmarked (no claim)"),
        *("queued", "behind alone (the whole card)"),
        *("small", "behind alone (the whole card)", "and 1 more"),
    ]


def test_waits_are_listed_and_a_short_one_can_be_pointed_at(visit):
    page = visit(view="memory")
    assert "250 claims · at most 1 GiB at once of 78 GiB · 2 tests waited, 12.5 s in all" in (
        page.inner_text("figcaption")
    )
    assert page.locator(".waits tbody :is(code, small, td)").all_text_contents() == [
        *("test_090", "behind test_089 (1 GiB)", "12 s", "1 GiB", "59.8 min"),
        *("test_007", "behind test_006 (1 GiB)", "0.5 s", "1 GiB", "4.66 min"),
    ]
    page.wait_for_function(
        "() => find('canvas').getContext('2d').getImageData(600, FLOOR - 1, 1, 1).data[3]"
    )
    chart = page.locator("canvas").bounding_box()
    left, right = page.evaluate("[LEFT, RIGHT]")
    page.mouse.move(chart["x"] + left + (chart["width"] - left - right) * 0.028, chart["y"] + 160)
    assert "waited 0.5 s for 1 GiB: test_007" in page.inner_text(".readout")
    readout = page.locator(".readout").bounding_box()
    assert readout["y"] + readout["height"] <= 700
    page.mouse.down()
    page.mouse.up()
    assert "waited 0.5 s for 1 GiB: test_007" in page.inner_text(".picked")
