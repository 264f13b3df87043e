"""Whatever text a test has, the code that is written from it means only that text."""

import ast

from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.writing import source
from pytest_gpulimits.writing.choosing import MOST_CASES, choose_cases

TEXT = st.text(st.sampled_from("\"'\\\n\r\0#{} a1\u2028\ud800é"))


@given(TEXT)
def test_a_string_is_its_text(text):
    assert ast.literal_eval(source.string(text)) == text


@given(TEXT)
def test_a_comment_is_one_line(text):
    (line,) = source.comment(text).splitlines()
    assert line.isascii()
    assert not ast.parse(line).body


@given(TEXT | st.sampled_from(["class", "x"]))
def test_a_new_name_is_an_identifier_that_is_free(text):
    name = source.new_name(text, {"x", "x_2", "value"})
    assert source.is_name(name)
    assert name not in {"x", "x_2", "value"}


@given(st.floats())
def test_a_float_is_its_value(value):
    assert repr(eval(source.number(value))) == repr(value)


@given(st.permutations([{"n": n, "mode": m} for n in (1, 4, 8, 4096) for m in ("a", "b", None)]))
def test_the_smallest_case_of_each_option_is_chosen(cases):
    chosen = [cases[place] for place in choose_cases(cases)]
    assert len(chosen) <= MOST_CASES
    assert {each["mode"] for each in chosen if each["n"] == 4} == {"a", "b", None}
