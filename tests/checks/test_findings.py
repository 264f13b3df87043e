"""Findings: one for each cause, in order, with ids that last, and with a fix before any skip."""

import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits import Checks, Device
from pytest_gpulimits.checks.call.example import Call, Example
from pytest_gpulimits.checks.findings import changes, ids
from pytest_gpulimits.checks.findings.failures import variation_id
from pytest_gpulimits.checks.findings.finding import findings_of, gone
from pytest_gpulimits.checks.run.layouts import Dense, Spread, Stepped, Tiled
from pytest_gpulimits.checks.run.variation import Mode, Variation
from pytest_gpulimits.checks.trials import Failure, Trial
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.machine.machine import Machine
from pytest_gpulimits.sources import Site

from . import small
from .small import as_if_dense, normal

pytestmark = small.MARKS

# A thread takes a row, and reads only its first value. That keeps 2^31 elements quick on a CPU.
FIRSTS = """
using i64 = long long;
__global__ void firsts(i64 rows, i64 width, const float* x, float* y) {
  const i64 row = (i64)blockIdx.y * gridDim.x * 64 + (i64)blockIdx.x * blockDim.x + threadIdx.x;
  const i64 start = row * width;
  if (row < rows) y[row] = x[start];
}
"""


def checker(card, old="", new="", grid=lambda rows: -(-rows // 64)):
    """Return `limits` for an op that takes the first value along the last axis."""
    device = Device(Machine(profile(card)))
    kernel = device.kernel(FIRSTS.replace(old, new), "firsts")

    def firsts(x):
        if not x.flags.c_contiguous:
            raise ValueError("x must be contiguous")
        y = np.empty(x.shape[:-1], x.dtype)
        kernel(grid(y.size), 64, (y.size, x.shape[-1], x, y))
        return y

    return partial(Checks(device).limits, firsts)


def found(check, *args, **options):
    with pytest.raises(AssertionError) as caught:
        check(*args, **options)
    return findings_of(caught.value.trials), str(caught.value)


@pytest.mark.parametrize(
    ("narrow", "card", "shape"),
    [
        pytest.param("int", "sm_90", (2, 3, 2**15 + 3), marks=pytest.mark.vram("1 GiB")),
        pytest.param("unsigned", "gfx942", (3, 2, 50_001), marks=pytest.mark.vram("2 GiB")),
    ],
    ids=["a fault", "wrong values on another card, size and budget"],
)
@pytest.mark.slow
def test_one_overflow_is_one_finding_whichever_axis_reaches_it(narrow, card, shape):
    check = checker(card, "const i64 start", f"const {narrow} start")
    (finding,), text = found(check, normal(*shape), only="axes", axes=["b t _"])
    assert (finding.id, len(finding.ways)) == ("firsts:large", 2)
    assert re.search(r"also reached by axes: axis \d of x, past 2\^3[12] elements", text)
    assert re.search(r"finding firsts:large; the arrays of that call take (8|16)\.\d+ GiB", text)
    assert text.count("the reproducer is saved as") == 1
    if narrow == "int":
        assert finding.failure.site.text == "if (row < rows) y[row] = x[start];"
        assert "skip=" not in text


@pytest.mark.slow
def test_one_grid_limit_is_one_finding():
    check = checker("sm_90", grid=lambda rows: (1, rows))
    (finding,), text = found(check, normal(2, 3, 1), only="axes", axes=["b t _"])
    assert (finding.id, len(finding.ways)) == ("firsts@grid.y", 2)
    assert "it fails once x.shape[0] * x.shape[1] passes 65,535, the limit of grid.y" in text
    assert text.index("to fix it, put that axis in grid.x") < text.index('skip=["axes"]')


def rotate(q, k):
    """Work in place on what is a copy for most calls."""
    q, k = np.ascontiguousarray(q.T), np.ascontiguousarray(k.T)
    q *= 2
    k *= 2
    return q, k


def test_work_in_place_is_one_finding_whichever_call_skips_the_copy():
    only = "shapes", "strides"
    (finding,), text = found(small.limits, rotate, normal(3, 4), normal(3, 4), only=only)
    assert finding.id == "rotate@in-place"
    assert {each.probe for each in finding.ways} == set(only)
    assert "to fix it, write to a new array or a clone" in text
    with pytest.raises(AssertionError, match="the op has changed its argument"):
        small.run_with(finding.trial.reproducer)


def test_work_in_place_hides_no_wrong_value():
    def op(x):
        y = as_if_dense(x)
        x *= 1 + (not x.flags.c_contiguous)
        return y

    findings, _ = found(small.limits, op, normal(3, 4), only="strides")
    assert "op:strided-x" in [each.id for each in findings]


def test_a_result_that_an_empty_input_leaves_unwritten_is_not_mended_by_returning_early():
    def last(x):
        y = np.empty(x.shape[1], x.dtype)
        for row in x:
            y[:] = row
        return y

    (finding,), text = found(small.limits, last, normal(3, 4), only="empty", axes=["n _"])
    assert finding.id == "last:empty-x.0"
    assert "to fix it, give each result its value for an empty input too" in text


def test_a_kernel_s_own_cap_is_not_blamed_on_the_grid():
    def capped(x):
        y = x.copy()
        y[2**16 :] = 0
        return y

    (finding,), text = found(small.limits, capped, normal(3, 2), only="axes", axes=["t _"])
    assert finding.id == "capped:long-x.0"
    assert "it fails once x.shape[0] passes 65,535" in text
    assert "grid." not in text


def faulty(x, w):
    if not len(x):
        return x.missing
    return x * as_if_dense(w)


@pytest.mark.parametrize("shape", [(3, 5), (8, 8), (1, 300)])
def test_wrong_values_come_before_a_smaller_crash_and_ids_hold_at_any_size(shape):
    x, w, options = normal(*shape), normal(shape[1]), {"only": ["strides", "empty"]}
    findings, text = found(small.limits, faulty, x, w, axes=["b _", "_"], **options)
    # Users have these ids in their files, so they must never change.
    assert [each.id for each in findings] == ["faulty:strided-w", "faulty@b4bc4d"]
    assert findings[0].failure.nbytes > findings[1].failure.nbytes
    title, first, second, blank = text.splitlines()[:4]
    assert (title, blank) == ("2 findings:", "")
    assert re.fullmatch(
        r"  faulty:strided-w: wrong values, for w with gaps \(.*B\)",
        first,
    )
    assert re.search(
        r": an exception at tests/checks/test_findings.py:\d+, found by empty: ", second
    )
    fix, accept = text.index("to fix it, pass the strides"), text.index("known_findings(")
    assert fix < accept < text.index('skip=["strides", "empty"]')


def test_skipping_is_not_offered_for_a_read_outside_an_array():
    def overreads(x):
        return np.lib.stride_tricks.as_strided(x, (len(x) + 1,)).copy()

    (finding,), text = found(small.limits, overreads, normal(5), only="bounds")
    assert finding.id == "overreads:bounds/poison"
    assert "to fix it, keep each load and store within its array" in text
    assert "skip=" not in text


def test_the_id_of_a_line_is_its_code_and_its_function():
    def id_of(text, function="kernel", place="a.py:3"):
        return ids.of_site(Site(function, place, text))

    same = id_of("x += row*n  # The start.", place="b.py:90")
    assert id_of("x += row * n") == same
    assert same not in (id_of("y += row * n"), id_of("x += row * n", "other"))


def test_lambdas_are_told_apart():
    ops = [lambda x: np.abs(x), lambda x: np.exp(x), lambda y: np.abs(y)]
    first, second, renamed = (ids.of_op(Call(op, (), {})) for op in ops)
    assert first == renamed != second


@dataclass(frozen=True)
class LaterMode(Mode):
    """As `Mode` will be once a probe needs more of it."""

    frozen: tuple[str, ...] = ()
    autocast: bool = False
    config: int | None = None


class Broadcast(Dense):
    strides = 0, 1


def test_ids_need_no_list_of_probes_or_layouts_or_modes(monkeypatch):
    monkeypatch.setattr(changes, "Mode", LaterMode)
    example = Example(Call(faulty, [normal(4, 6), normal(6)], {}), on_host=True)
    x, w = example.arguments

    def id_of(first, second=None, **mode):
        variation = Variation("", (first, second or Dense(w)), mode=LaterMode(**mode))
        return variation_id(example, "later", variation).removeprefix("faulty:")

    assert id_of(Dense(x), seed=3, traced=True) == "later"
    assert id_of(Dense(replace(x, order=(1, 0)))) == "transposed-x"
    assert id_of(Broadcast(x)) == "broadcast-x"
    assert id_of(Stepped(x, 1), Stepped(w, 0)) == "strided-x,w"
    assert id_of(Spread(x, 0, 2**31)) == id_of(Spread(x, 1, 2**32)) == "far-x"
    assert id_of(Dense(x.cast("float16"))) == "later"
    assert id_of(Dense(x.holding(1e9 * x.values))) == "later-x"
    assert id_of(Tiled(x, (4, 257)), Tiled(w, (257,))) == id_of(Tiled(x, (4, 1))) == "length-x.1"
    assert id_of(Tiled(x, (0, 6))) == "empty-x.0"
    assert id_of(Tiled(x, (2**30, 6))) == id_of(Tiled(x, (1, 2**31 + 5))) == "large"
    assert id_of(Tiled(x, (65_540, 6))) == id_of(Tiled(x, (65_540, 12_000))) == "long-x.0"
    assert id_of(Dense(x), frozen=("w",), autocast=True) == "frozen-w+autocast"
    assert id_of(Dense(x), config=1) == id_of(Dense(x), config=7) == "config"


def test_a_line_s_id_survives_reformatting_and_not_an_edit(tmp_path):
    def id_of(source, line):
        (path := tmp_path / f"{hash(source)}.py").write_text(f"def kernel():\n{source}\n")
        return ids.of_site(Site.in_python("kernel", str(path), line))

    plain = id_of("    x = load(X + n, mask='all')", 2)
    wrapped = '    x = load(  # A comment.\n        (X + n),\n        mask="all",\n    )'
    assert id_of(wrapped, 2) == id_of(wrapped, 3) == plain
    assert id_of("    x = load(X + m, mask='all')", 2) != plain
    assert id_of("    for i in range(n):\n        a()", 2) == id_of("    for i in range(n): b()", 2)


def test_a_new_way_to_a_known_line_of_cuda_is_new():
    trials = [failed("op:strided-x", "x"), failed("op:large", "x", nbytes=9)]
    assert [each.is_known for each in findings_of(trials, ["op:strided-x"])] == [False]
    assert [each.is_known for each in findings_of(trials, ["op:strided-x", "op:large"])] == [True]


def failed(finding_id, line=None, nbytes=0, probe="axes"):
    site = line and Site("kernel", "a.cu:1", line, is_portable=False)
    failure = Failure(finding_id, "", "a fault", site, nbytes, False, False, None)
    return Trial(probe, "", "failed", failure=failure)


@given(
    st.lists(
        st.builds(
            failed, st.sampled_from("abcde"), st.sampled_from([None, *"xyz"]), st.integers(0, 9)
        )
    )
)
def test_each_failure_is_in_one_finding_and_no_two_share_a_cause(trials):
    findings = findings_of(trials)
    assert sorted(id(way) for each in findings for way in each.ways) == sorted(map(id, trials))
    sizes = [[way.failure.nbytes for way in each.ways] for each in findings]
    assert [each[0] for each in sizes] == sorted(map(min, sizes))
    causes = [{*each.ids, *(w.failure.site for w in each.ways)} - {None} for each in findings]
    assert sum(map(len, causes)) == len(set().union(*causes))


PASS = Trial("axes", "", "passed", elements=2**32, variation_id="op:large")
OTHER = Trial("bounds", "", "passed", elements=9, variation_id="op:bounds")
KNOWN = ["op:large", "op:bounds/poison", "kernel@abc123"]


@pytest.mark.parametrize(
    ("trials", "is_whole", "expected"),
    [
        ([PASS, OTHER], True, KNOWN),
        ([PASS, OTHER], False, KNOWN[:2]),
        ([PASS, OTHER, Trial("axes", "", "not checked")], True, ["op:bounds/poison"]),
        ([PASS, OTHER, failed("op:large")], True, KNOWN[1:]),
        ([PASS, OTHER, failed("op:long-x.0")], True, ["op:bounds/poison"]),
        ([replace(PASS, evaluated=True)], True, ["kernel@abc123"]),
        ([], True, []),
    ],
    ids=["all ran", "cut short", "too large", "still there", "hidden", "dry run", "no trial"],
)
def test_a_known_finding_is_gone_only_if_its_trial_ran(trials, is_whole, expected):
    assert gone(trials, KNOWN, is_whole=is_whole) == expected
