from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.checks.probes.axes.rungs import rungs_to_try
from pytest_gpulimits.checks.probes.axes.size_model import Scaling
from pytest_gpulimits.checks.probes.powers import LARGEST_BYTES

rows = st.tuples(st.integers(1, 2**20) | st.sampled_from([1, 1024]), st.sampled_from([1, 2, 8]))


@given(st.lists(rows, min_size=1, max_size=3), st.integers(1, 12), st.booleans())
def test_each_limit_is_approached_and_then_passed_by_whole_rows(rows, step, each_array):
    arrays = [Scaling("x", itemsize, (5, 9), (5 * n, 9 * n)) for n, itemsize in rows]
    rungs = rungs_to_try(arrays, lambda n: 5 - (5 - n) // step * step, step, each_array=each_array)
    assert all(rung.length % step == 5 % step for rung in rungs)
    widest = max(n * itemsize for n, itemsize in rows)
    counts = [[n for n, _ in rows], [n * itemsize for n, itemsize in rows]]
    for per_row in {n for each in counts for n in (each if each_array else [max(each)])}:
        for limit in (2**31, 2**32):
            if limit // per_row * widest <= LARGEST_BYTES:
                near = min(0.99 * limit, limit - 2 * (step + 3) * per_row)
                assert any(
                    near < rung.length * per_row < limit < (rung.twin - 1) * per_row
                    for rung in rungs
                    if rung.twin
                )
