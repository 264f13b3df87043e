"""The kernels of races.cu. Run as a module, this launches each on the GPU, for racecheck."""

import re
from pathlib import Path

import numpy as np

from pytest_gpulimits import get_device

TEXT = Path(__file__).with_name("races.cu").read_text(encoding="utf-8")
NAMES = re.findall(r"^CASE\((\w+)\)", TEXT, re.M)

# One kernel runs any case, so that there is one to compile.
SOURCE = "\n".join(
    [
        f'#line 1 "races.cu"\n{TEXT}',
        'extern "C" __global__ void k(const float* x, float* y, int* n, int chosen) {',
        "  const int t = threadIdx.x, i = blockIdx.x * 128 + t;",
        *(f"  if (chosen == {number}) {name}(x, y, n, t, i);" for number, name in enumerate(NAMES)),
        "}",
    ]
)


def lines_of(name):
    """Return the case's lines, each by its number."""
    lines = TEXT.splitlines()
    first = lines.index(f"CASE({name}) {{")
    return {number + 1: lines[number] for number in range(first, lines.index("}", first))}


def marked_lines(name):
    return {number for number, text in lines_of(name).items() if text.endswith("// !")}


def named_lines(message):
    return set(map(int, re.findall(r"races\.cu:(\d+)", message or "")))


def launch(device, name):
    xp = device.xp
    x = xp.asarray(np.random.default_rng(0).permutation(512).astype("float32") + 1)
    y, n = xp.zeros(1024, "float32"), xp.zeros(1024, "int32")
    device.kernel(SOURCE, "k")(4, 128, (x, y, n, np.int32(NAMES.index(name))), shared_mem=512)
    return y.tolist()


if __name__ == "__main__":
    for each in NAMES:
        launch(get_device(), each)
