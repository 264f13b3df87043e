"""Take each barrier and each atomic out of the bundled kernels, and see a fenced case fail.

To save time, all go into one copy of the kernels, and an environment variable picks the one to
leave out. Each kernel is then compiled once.
"""

import re
from typing import NamedTuple

import pytest

from .test_mutants import ROOT, Copy

BALLOT = "test_ballot_groups.py::test_matches_reference[strided-uneven]"
SOFTMAX = "test_jagged_softmax.py::test_matches_reference[strided-130-int64-backward]"
BAGS = "test_batched_unary_embeddings.py::test_backward_matches_reference[strided-float32-int32]"
COO = "test_spmv_coo.py::test_matches_reference[strided-float32-int32-0-transposed]"
ELL = "test_spmv_ell.py::test_matches_reference[strided-float32-int32-0-transposed]"

# The group's second barrier is followed by shuffles of the same lanes, which wait for them all. It
# stays, as CUDA does not promise that a shuffle orders accesses to memory.
NEEDLESS = None

# The case for each barrier or atomic of a file, in order.
FILE2CASES = {
    "ballot_groups.cu": [BALLOT, NEEDLESS],
    "batched_unary_embeddings.cu": [BAGS],
    "coo.cuh": [COO],
    "reduce.cuh": [SOFTMAX, SOFTMAX, SOFTMAX],
    "spmv_ell.cu": [ELL],
}

CALL = re.compile(r"(__syncthreads|group\.barrier|atomic[A-Z]\w+)\(")
SWITCH = """
extern "C" char* getenv(const char*);
extern "C" int atoi(const char*);
static const int left_out = atoi(getenv("LEFT_OUT"));
template <class T> void add(int number, T* to, T value) {
  if (number == left_out) *to += value; else atomicAdd(to, value);
}
"""


class Site(NamedTuple):
    file: str
    place: int  # Among the file's barriers and atomics.
    case: str | None


SITES = [Site(file, *each) for file, cases in FILE2CASES.items() for each in enumerate(cases)]


def with_switches(file, text):
    numbers = (number for number, site in enumerate(SITES) if site.file == file)

    def switched(call):
        number = next(numbers)
        return (
            f"add({number}, " if call[1] == "atomicAdd" else f"if ({number} != left_out) {call[0]}"
        )

    return CALL.sub(switched, text) + (SWITCH if file == "common.cuh" else "")


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    directory = tmp_path_factory.mktemp("synchronisation")
    copy = Copy(directory, ["--gpu-fence"])
    for path in directory.glob("gpulimits_kernels/*.cu*"):
        text = with_switches(path.name, path.read_text(encoding="utf-8"))
        path.write_text(text, encoding="utf-8")
    return copy


def test_every_barrier_and_atomic_is_listed():
    paths = ROOT.glob("kernels/*.cu*")
    counts = {each.name: len(CALL.findall(each.read_text(encoding="utf-8"))) for each in paths}
    listed = {file: len(cases) for file, cases in FILE2CASES.items()}
    assert {file: count for file, count in counts.items() if count} == listed


@pytest.mark.parametrize("arch", ["sm_90", "gfx942"])
def test_with_all_of_them_the_cases_are_clean(copy, monkeypatch, arch):
    monkeypatch.setenv("LEFT_OUT", "-1")
    monkeypatch.setenv("GPULIMITS_EMULATE", arch)
    cases = {site.case for site in SITES if site.case}
    status, output = copy.run(*cases)
    assert (status, f"{len(cases)} passed" in output) == (0, True), output
    assert "fenced in part" not in output


@pytest.mark.parametrize(
    "site", [each for each in SITES if each.case], ids=lambda site: f"{site.file}-{site.place}"
)
def test_without_one_its_case_fails(copy, monkeypatch, site):
    monkeypatch.setenv("LEFT_OUT", str(SITES.index(site)))
    monkeypatch.setenv("GPULIMITS_EMULATE", "sm_90")
    status, output = copy.run(site.case)
    assert (status, "has a race in" in output) == (1, True), output
