"""The emulator's race detector."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from pytest_gpulimits import Device, KernelError
from pytest_gpulimits.exceptions import UnsupportedError
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.launch.emulator_backend import finding_races
from pytest_gpulimits.machine.machine import Machine
from pytest_gpulimits.sanitizer.reports import paragraphs

from .race_cases import NAMES, launch, lines_of, marked_lines, named_lines

KIND2WORDS = {
    "shared": "k has a race in shared memory:",
    "global": "k has a race in global memory, at element ",
    "unwritten": "k reads shared memory that no thread of its block has written:",
}


@cache
def emulated(arch):
    return Device(Machine(profile(arch)))


def detected(name, arch="sm_90"):
    with finding_races() as launches:
        launch(emulated(arch), name)
    (found,) = launches
    assert found.gap is None
    return found.text


@pytest.mark.parametrize("arch", ["sm_90", "gfx942"])
@pytest.mark.parametrize("name", NAMES)
def test_a_race_is_named_by_its_lines_and_a_sound_kernel_is_clean(name, arch):
    text, kind = detected(name, arch), name.partition("_")[0]
    if kind == "sound":
        assert text is None
        with finding_races():
            checked = launch(emulated(arch), name)
        assert checked == launch(emulated(arch), name)
    else:
        assert text.startswith(KIND2WORDS[kind])
        assert named_lines(text) == marked_lines(name)


@pytest.mark.parametrize(
    ("name", "threads", "cure"),
    [
        ("shared_wave_barrier_between_waves", [(127, 0), (0, 0)], "No __syncthreads() lies"),
        ("shared_beyond_the_mask", [(16, 0), (0, 0)], "No __syncwarp() or __syncthreads() lies"),
        ("global_sum_without_atomics", [(0, 0), (0, 1)], "Nothing orders two blocks"),
    ],
)
def test_the_message_has_both_threads_and_the_cure(name, threads, cure):
    text = detected(name)
    for thread, block in threads:
        assert f"thread {thread} of block ({block}, 0, 0) " in text
    for number in marked_lines(name):
        assert lines_of(name)[number].strip() in text
    assert cure in text


ODD_JOBS = """
extern "C" __global__ void k(int* x, long long n, int waits) {
  if (waits) while (!atomicAdd(x, int(blockIdx.x))) continue;
  else for (long long i = 0; i < n; i += 64) x[blockIdx.x * n + i] += 1;
}"""


def test_a_launch_that_is_too_long_to_follow_runs_each_block_once_and_says_so(device):
    x = np.zeros((64, 2**17), "int32")
    with finding_races() as launches:
        device.kernel(ODD_JOBS, "k")(64, 1, (x, 2**17, 0))
    assert (x[:, ::64] == 1).all()
    assert launches[0].text is None
    assert "too long for the race detector" in launches[0].gap


def test_a_block_that_waits_for_a_later_one_does_not_hang(device):
    with finding_races(), pytest.raises(UnsupportedError, match="waits for a later block"):
        device.kernel(ODD_JOBS, "k")(2, 1, (np.zeros(1, "int32"), 0, 1))


def test_a_fault_keeps_its_line(device):
    fault = r"illegal address 0x0 at .*test_races.py:\d+, in thread 0"
    with finding_races(), pytest.raises(KernelError, match=fault):
        device.kernel(ODD_JOBS, "k")(1, 1, (None, 1, 0))


# Where racecheck 2025.3 and the emulator differ on sm_90, and why.
NAME2DIFFERENCE = {
    "sound_ordered_by_a_shuffle": "racecheck warns, as CUDA promises no memory order for a shuffle",
    "shared_histogram_read_too_soon": "racecheck misses this race of an atomic with a plain read",
}


@pytest.mark.needs_real_gpu
@pytest.mark.only_hardware("nvidia", reason="compute-sanitizer is NVIDIA's")
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_racecheck_agrees_about_shared_memory():
    command = ["compute-sanitizer", "--tool=racecheck", "--print-limit=0", "--kernel-name=kne=k"]
    log = subprocess.run(
        [*command, sys.executable, "-m", f"{__package__}.race_cases"],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        text=True,
        timeout=120,
    ).stdout
    races = ["\n".join(each) for each in paragraphs(log) if "Race reported" in each[0]]
    reported, differing = named_lines("\n".join(races)), []
    print(log)
    for name in NAMES:
        text = detected(name) or ""
        ours = named_lines(text) if text.startswith(KIND2WORDS["shared"]) else set()
        theirs = reported & lines_of(name).keys()
        print(f"{name}: the emulator names {sorted(ours)}, and racecheck {sorted(theirs)}")
        if ours != theirs and name not in NAME2DIFFERENCE:
            differing.append(name)
    assert not differing
