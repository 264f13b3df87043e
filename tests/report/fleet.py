"""Machines and runs to merge."""

import time
from dataclasses import replace

from hypothesis import strategies as st

from pytest_gpulimits.report import record
from pytest_gpulimits.report.matrix import merge

GIB = 2**30
NOW = time.time()
H100 = record.MachineRecord("ci-1", "H100", "sm_90", "nvidia", False, 80 * GIB, 78 * GIB)
SMALL = replace(H100, total_memory=16 * GIB, usable_memory=16 * GIB)
EMULATED = record.MachineRecord("ci-2", "MI300X", "gfx942", "amd", True, 8 * GIB, 8 * GIB)
NO_GPU = record.MachineRecord("ci-3", "no GPU")

HOSTILE = "</script><script>document.title='x'</script><img src=x>\"'|\\|`*a*` &lt;\n\x1b\0\ud800"
HOSTILE_SHOWN = HOSTILE[:-4] + r"\n\x1b\x00\ud800"

# Only low surrogates: JSON would join a high one and a low one into a character.
texts = st.lists(
    st.text(max_size=4)
    | st.sampled_from([*"<>&\"'|\\`*_[]()~$#!\n\r\0\x1b\u202e\udc80", "<script>", "<!--", "&lt;"]),
    max_size=12,
).map("".join)


def result(name, outcome="passed", **facts):
    return record.TestRecord(name, facts.pop("machine", 0), outcome, **facts)


def run(machine, *tests, complete=True):
    return record.RunRecord(NOW, complete, [machine], list(tests))


def merged(*runs):
    return merge({f"{number}.json": each for number, each in enumerate(runs)})


def trial(verdict, elements=None, reason=None, what="axis 0 of x", probe="axes", **facts):
    return record.TrialRecord(probe, what, verdict, reason, elements, **facts)
