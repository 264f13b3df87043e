"""Evaluate the kernels of liger-kernel and fla-core past 2^31, and confirm a finding on a GPU.

python -m benchmarks.triton_survey [PATTERN]           needs no GPU
python -m benchmarks.triton_survey OP --confirm KERNEL

Unlike `gpu_check.limits`, this runs each op at one size, and goes on after a finding.
"""

import argparse
import sys
from collections import Counter
from contextlib import suppress
from fnmatch import filter as matching
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from pytest_gpulimits import get_device
from pytest_gpulimits.checks.run.dry import UntouchedMemory
from pytest_gpulimits.frameworks import framework_of
from pytest_gpulimits.frameworks.toolkits import toolkit_for
from pytest_gpulimits.hardware.native.process import synchronize
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.triton.capture import compat, tensors
from pytest_gpulimits.triton.capture.interception import Interception, PendingLaunch
from pytest_gpulimits.triton.capture.tuning import steering
from pytest_gpulimits.triton.capture.watch import Stop, Watch
from pytest_gpulimits.triton.dry import pretend

from .triton_ops import NAME2OP

BELOW, PAST = 31, 129
VERDICTS = "not reached", "sound", "partly checked", "launch refused", "overflow"  # Mildest first.


def forward_and_backward(name: str, n: int) -> None:
    op = NAME2OP[name]
    results = [
        e for e in tree_leaves(op.load()(*op.arguments(n))) if getattr(e, "requires_grad", False)
    ]
    torch.autograd.backward(results, [torch.empty_like(each) for each in results])


def survey(pattern: str) -> None:
    """Print each finding, and count the kernels by their worst verdict."""
    device, name = profile("sm_90"), ""
    kernel2verdict: dict[str, str] = {}
    large = set()

    def on_launch(launch: PendingLaunch) -> None:
        watch = Watch()
        with suppress(Stop):
            watch.evaluate_only(launch, device)
        partly = watch.obstacle or any(gap.nbytes >= 2**31 for gap in watch.gaps)
        seen = True, watch.accesses, partly, watch.illegal_launch, watch.fault
        verdict = [each for each, holds in zip(VERDICTS, seen, strict=True) if holds][-1]
        kernel = f"{launch.module}.{launch.name}"
        worst = max(verdict, kernel2verdict.get(kernel, verdict), key=VERDICTS.index)
        if worst != kernel2verdict.get(kernel) and verdict in VERDICTS[2:]:
            why = watch.fault or watch.illegal_launch or watch.obstacle or watch.gaps[0].reason
            print(f"{verdict}: {name} --confirm {launch.name}\n  {why}", flush=True)
        kernel2verdict[kernel] = worst
        if any(torch.is_tensor(each) and each.numel() > 2**31 for each in launch.values):
            large.add(kernel)

    patches = [
        *pretend.cuda_queries(device),
        compat.stand_in_driver(device, pretend.shared_bytes(device)),
        *Interception(on_launch).patches(),
    ]
    with compat.patched(patches):
        for name in matching(NAME2OP, pattern):
            NAME2OP[name].load()
            shapes_only = tensors.ShapesOnly(set(), tensors.untouched, pretend.AsIfOnGpu)
            try:
                with pretend.as_if_on_gpu(), shapes_only:
                    forward_and_backward(name, PAST)
            except Exception as error:
                print(f"not run: {name}\n  {type(error).__name__}: {error}", flush=True)
    for kernel in sorted(large):
        print(f"{kernel}: {kernel2verdict[kernel]}")
    print(f"{len(kernel2verdict)} kernels:", dict(Counter(kernel2verdict.values())))
    print(f"{len(large)} with a tensor past 2^31:", dict(Counter(map(kernel2verdict.get, large))))


def confirm(name: str, kernel: str) -> None:
    """Launch that kernel alone, without the evaluator: below the limit, and then past it.

    Each large tensor is hollow memory between unmapped margins, so a stray access must fault.
    """
    framework: Any = framework_of(torch.zeros(1, device="cuda"))
    hollow = partial(UntouchedMemory(get_device()).allocate, toolkit_for(framework))

    def allocate(nbytes: int) -> Any:
        return hollow(nbytes).zero_()

    def on_launch(launch: PendingLaunch) -> Any:
        if launch.name != kernel:
            return None
        try:
            launch.run()
            problem: object = synchronize()
        except RuntimeError as error:
            problem = error
        print(f"{name}, {kernel}, n = {n}: {problem or 'no fault'}", flush=True)
        if problem:
            sys.exit()
        return None

    NAME2OP[name].load()
    with steering(), compat.patched(Interception(on_launch).patches()):
        for n in BELOW, PAST:
            shapes_only = tensors.ShapesOnly(set(), allocate)
            with torch.autograd.set_multithreading_enabled(False), shapes_only:
                forward_and_backward(name, n)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="?", default="*", help="a pattern, such as 'fla.*'")
    parser.add_argument("--confirm", metavar="KERNEL")
    options = parser.parse_args()
    if options.confirm:
        confirm(options.ops, options.confirm)
    else:
        survey(options.ops)
