"""Which cases of a test are run, and which calls are kept."""

from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.writing.choosing import (
    MOST_CASES,
    choose_cases,
    choose_examples,
    with_kernels,
)
from pytest_gpulimits.writing.records import ExampleCall, OpName


@given(st.permutations([{"n": n, "mode": m} for n in (1, 4, 8, 4096) for m in ("a", "b", None)]))
def test_the_smallest_case_of_each_option_is_chosen(cases):
    chosen = [cases[place] for place in choose_cases(cases)]
    assert len(chosen) <= MOST_CASES
    assert {each["mode"] for each in chosen if each["n"] == 4} == {"a", "b", None}


def example(name, *, has_kernels, is_class=False):
    op = OpName(f"lib.ops:{name}", name, ("lib", name), is_exported=True, is_class=is_class)
    return ExampleCall(op, "test", (), (), has_kernels, (), (), (), "", "", 0)


def test_only_references_are_left_out_and_only_beside_kernels():
    kernel, reference = example("fused", has_kernels=True), example("naive", has_kernels=False)
    layer = example("Loss", has_kernels=False, is_class=True)
    assert with_kernels([kernel, reference, layer]) == [kernel, layer]
    assert with_kernels([reference, layer]) == [reference, layer]


def test_a_large_call_serves_only_as_an_op_s_first():
    def call(elements, option):
        return example("op", has_kernels=True)._replace(
            rank=(elements,), elements=elements, options=(option,)
        )

    small, medium, large, huge = map(call, [8, 2**23, 2**24, 2**25], "abcd")
    assert choose_examples([huge, large, medium, small], {}) == [small, medium]
    assert choose_examples([huge, large], {}) == [large]
    assert choose_examples([huge, large], {large.op.id: [large.options]}) == []
