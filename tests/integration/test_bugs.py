"""Each reproducer in docs/bugs.md fails, in the version that the page gives."""

import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ROW = re.compile(r"^\| (\S+) ([\d.]+) \|.*\(\.\./examples/bugs/(\w+)\.py\).*\| (\d+) \|$", re.M)
BUGS = ROW.findall((ROOT / "docs/bugs.md").read_text(encoding="utf-8"))
SYMPTOMS = (
    r"AssertionError$|Timeout \(|.*(illegal memory access|ILLEGAL_ADDRESS|misaligned address"
    r"|Floating.point exception|device-side assert|(CUDA error|\[CUDA\]): invalid argument)"
)


def test_the_page_lists_every_reproducer():
    files = [path.stem for path in ROOT.glob("examples/bugs/*.py")]
    assert sorted(name for _, _, name, _ in BUGS) == sorted(files)


def case(library, version, name, gib):
    seen_in = pytest.mark.only_hardware("nvidia", packages={library: f"=={version}.*"})
    return pytest.param(name, marks=[seen_in, pytest.mark.vram(gib=int(gib))])


@pytest.mark.needs_real_gpu
@pytest.mark.parametrize("name", [case(*row) for row in BUGS])
def test_reproducer(pytester, name):
    path = ROOT / f"examples/bugs/{name}.py"
    result = pytester.run(sys.executable, path, timeout=120)
    result.stderr.re_match_lines([SYMPTOMS])
    assert ("print" in path.read_text(encoding="utf-8")) == bool(result.outlines)
