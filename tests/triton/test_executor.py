"""In a dry run, the integers that a kernel writes are those that torch computes."""

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language

from pytest_gpulimits.triton.capture.tensors import is_known  # noqa: E402

pytestmark = pytest.mark.triton

ROWS, N = 300, 16
X = torch.randint(-50, 50, (ROWS, N), generator=torch.Generator().manual_seed(0)).int()


@pytest.fixture
def written(dry_run):
    """Launch a program for each row of X. Return the output, or None if it is unknown."""

    def run(kernel, *args):
        y = torch.zeros_like(X)
        with dry_run.watching() as watch:
            kernel[(ROWS // 3, 3)](X, y, *args, N)
        assert not watch.has_ended, watch
        return y if is_known(y) else None

    return run


@triton.jit
def lanes(N: tl.constexpr):
    return (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * N + tl.arange(0, N)


@triton.jit
def mapped(x, y, function: tl.constexpr, N: tl.constexpr):
    tl.store(y + lanes(N), function(tl.load(x + lanes(N)), N))


@triton.jit
def arithmetic(v, N: tl.constexpr):
    return v // 7 * 100 + v % 7 + (v >> 2) + tl.maximum(v, 3) + tl.where(v < 0, tl.abs(v), v ^ 5)


@triton.jit
def unsigned(v, N: tl.constexpr):
    v = v.to(tl.uint32)
    return ((v.to(tl.int64) >> 20) + (v >> 28) + v % 1000 + (v > 9)).to(tl.int32)


@triton.jit
def sort(v, N: tl.constexpr):
    return tl.sort(v)


@triton.jit
def latest_positive(earlier, later):
    return tl.where(later > 0, later, earlier)


@triton.jit
def scans(v, N: tl.constexpr):
    return tl.associative_scan(v, 0, latest_positive) * 1000 + tl.cumsum(v, 0, reverse=True)


@triton.jit
def reductions(v, N: tl.constexpr):
    square = tl.trans(tl.reshape(v, (4, 4)))
    return tl.reshape(square - tl.sum(square, 1)[:, None], (N,)) + tl.argmax(v, 0) * 1000


@triton.jit
def loops(v, N: tl.constexpr):
    for step in range(tl.sum(v) % 5):
        v += step + 1
    while tl.max(v) > 9:
        v -= 10
    return v


def looped(row):
    trips = max(0, int(row.sum().fmod(5)))
    row = row + trips * (trips + 1) // 2
    return row - max(0, int(row.max()) // 10) * 10


def scanned(row):
    latest = row[torch.where(row > 0, torch.arange(N), 0).cummax(0).values]
    return latest * 1000 + row.flip(0).cumsum(0).flip(0)


def reduced(row):
    square = row.view(4, 4).t()
    return (square - square.sum(1, keepdim=True)).flatten() + row.argmax() * 1000


FUNCTION2REFERENCE = {
    arithmetic: lambda v: (
        v.div(7, rounding_mode="trunc") * 100
        + (v.fmod(7) + (v >> 2) + v.clamp(min=3) + torch.where(v < 0, -v, v ^ 5))
    ),
    unsigned: lambda v: ((u := v.long() % 2**32) >> 20) + (u >> 28) + u % 1000 + (u > 9),
    sort: lambda v: v.sort().values,
    scans: scanned,
    reductions: reduced,
    loops: looped,
}


@pytest.mark.parametrize("function", FUNCTION2REFERENCE, ids=lambda each: each.__name__)
def test_a_function_of_each_row(written, function):
    expected = [FUNCTION2REFERENCE[function](row).tolist() for row in X]
    assert written(mapped, function).tolist() == expected


@triton.jit
def branches(x, y, N: tl.constexpr):
    v = tl.load(x + lanes(N), mask=lanes(N) % 2 == 0, other=7)
    if tl.sum(v) % 3 == 0:
        return
    if tl.sum(v) > 50:
        tl.store(y + lanes(N), v, mask=v > 0)
    else:
        tl.store(y + lanes(N), -v)


def test_programs_take_their_own_branches(written):
    v = torch.where(torch.arange(N) % 2 == 0, X, 7)
    total = v.sum(1, keepdim=True)
    assert torch.equal(written(branches), torch.where(total > 50, v.relu(), -v) * (total % 3 != 0))


@triton.jit
def ranks(x, y, counts, N: tl.constexpr):
    tl.store(y + lanes(N), tl.atomic_add(counts + 50 + tl.load(x + lanes(N)), 1))


def test_atomics_count_and_give_each_lane_a_rank_of_its_own(written):
    counts = torch.zeros(100, dtype=torch.int32)
    y = written(ranks, counts)
    assert counts.tolist() == (X + 50).flatten().bincount().tolist()
    assert all(sorted(y[n - 50 == X].tolist()) == list(range(counts[n])) for n in range(100))


@triton.jit
def from_floats(x, y, HOW: tl.constexpr, N: tl.constexpr):
    v = tl.load(x + lanes(N))
    root = tl.sqrt(v.to(tl.float32))
    if tl.program_id(0) == 77:
        if HOW == "value":
            tl.store(y + lanes(N), root.to(tl.int32))
        elif HOW == "mask":
            tl.store(y + lanes(N), v, mask=root > 2)
        elif tl.sum(root) > 2:
            tl.store(y + lanes(N), v)


@pytest.mark.parametrize("how", ["value", "mask", "branch"])
def test_what_depends_on_a_float_in_any_program_is_unknown(written, how):
    assert written(from_floats, how) is None
