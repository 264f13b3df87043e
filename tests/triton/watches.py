"""What the tests of the evaluator share."""

import linecache
import re

WIDTH = 4096
ROWS = 2**19 + 3  # Three rows start at or past element 2^31.


def named_line(watch):
    file, line = re.match(r"(.*?):(\d+), in", watch.fault).groups()
    return linecache.getline(file, int(line))


def assert_sound(watch):
    assert (watch.fault, watch.illegal_launch, watch.gaps) == (None, None, [])
    assert watch.accesses
