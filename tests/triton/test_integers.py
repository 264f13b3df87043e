"""The parser and the arithmetic, on hand-written TTIR, against Python's own integers."""

import ctypes
import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.triton.analyses import provenance
from pytest_gpulimits.triton.analyses.accesses import Buffer
from pytest_gpulimits.triton.analyses.evaluator import BoundKernel
from pytest_gpulimits.triton.analyses.sampling import evaluate
from pytest_gpulimits.triton.ir.ttir import ParseError, parse

TTIR = r"""
#loc = loc("/a b/caf\C3\A9.py":1:0)
module {
  tt.func public @k(%x: !tt.ptr<i8> loc("x"(#loc)), %a: i32 loc(#loc), %b: i32 loc(#loc)) {
    %0 = OPERATION %a, %b : i32 loc(#loc2)
    %1 = tt.addptr %x, %0 : !tt.ptr<i8>, i32 loc(#loc)
    %2 = tt.load %1 : !tt.ptr<i8> loc(#loc)
    tt.return loc(#loc)
  } loc(#loc)
} loc(#loc)
#loc1 = loc("/a b/caf\C3\A9.py":7:3)
#loc2 = loc("name"(#loc1))
"""
FUNCTIONS = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}
INT32 = st.integers(-(2**31), 2**31 - 1) | st.sampled_from([-(2**31), -1, 2**30, 2**31 - 1])
# A storage in which every product of two such integers is a valid index.
EVERYWHERE = range(2**40 - 2**62 + 2**31, 2**40 + 2**62 + 1)


def evaluated(operation, a, b):
    module = parse(TTIR.replace("OPERATION", operation))
    buffers = {0: Buffer("x", 2**40, EVERYWHERE)}
    return evaluate(
        BoundKernel(module, provenance.sources(module), (1, 1, 1), [2**40, a, b], buffers)
    )


@given(st.sampled_from(sorted(FUNCTIONS)), INT32, INT32)
def test_a_bug_is_exactly_an_overflow(name, a, b):
    exact = FUNCTIONS[name](a, b)
    wrapped = ctypes.c_int32(exact).value
    bug = evaluated(f"arith.{name}", a, b).bug
    if exact == wrapped:
        assert bug is None
    else:
        assert bug.overflow.places == (("/a b/café.py", 7),)
        assert bug.overflow.text.endswith(f" {b} = {exact} wraps to {wrapped} in int32")


def test_an_unknown_operation_leaves_the_access_undecided():
    evaluation = evaluated("future.operation", 2**30, 2**30)
    assert (evaluation.bug, len(evaluation.reached), len(evaluation.undecided)) == (None, 0, 1)


@given(st.integers(0, TTIR.rindex("} loc")))
def test_a_module_that_is_cut_short_is_refused(length):
    with pytest.raises(ParseError):
        parse(TTIR.replace("OPERATION", "arith.addi")[:length])
