"""Calling code that may crash or hang in a fork."""

import os
import signal
import subprocess
import sys

import pytest

from pytest_gpulimits.hardware.native.forking import call_in_fork

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_the_value_and_the_output_come_back():
    assert call_in_fork(lambda: [os.write(2, b"text")], 60) == ([4], 0, "text")


def test_a_fork_that_hangs_ends_with_the_programs_that_it_started():
    reader, writer = os.pipe()
    ended = call_in_fork(lambda: subprocess.call(["sleep", "600"], pass_fds=[writer]), 1)
    os.close(writer)
    assert (ended.value, ended.status) == (None, -signal.SIGALRM)
    with os.fdopen(reader, "rb") as pipe:
        assert pipe.read() == b""  # This returns once no process holds the other end.


@pytest.mark.parametrize(
    ("function", "status"),
    [(lambda: 1 / 0, 1), (lambda: os._exit(3), 3), (os.abort, -signal.SIGABRT)],
    ids=["an error", "an exit", "a crash"],
)
def test_a_fork_that_gives_no_value_says_how_it_ended(function, status):
    assert call_in_fork(function, 60) == (None, status, "")
