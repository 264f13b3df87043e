"""Whatever text a test has, the code that is written from it means only that text."""

import ast

from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.writing import source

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
