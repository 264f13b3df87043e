"""A program that follows the user docs of an earlier release keeps working.

promise/COMMIT.toml lists what that release's docs show and no earlier release's did. Whatever its
code offered beyond its docs is no promise. Never edit such a file to make a test pass.

facts: expressions that must be true, of the public names and the objects in the `names` fixture.
    A tuple is always true, so it promises only that its items can be evaluated.
signatures: parameters, as in a `def`. A default of `...` is one that the docs do not give, and a
    name before `/` is one that they do not offer as a keyword.
fixtures, markers, commands: each must be accepted as it is written.
options: flags, with `=` if they take a value. Each is also a variable and an ini key.
suites: patterns for the bundled tests, by the tier that must have one, or under `any`.
"""

import inspect
import json
import re
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pytest
import tomlkit

import gpulimits_kernels
import pytest_gpulimits
from pytest_gpulimits import Arrays, Checks, get_device
from pytest_gpulimits.cli import main

TESTS = Path(__file__).parents[1]
RELEASE2PROMISE = {
    path.stem: tomlkit.parse(path.read_text(encoding="utf-8")).unwrap()
    for path in sorted(Path(__file__).with_name("promise").glob("*.toml"))
}
Parameter = inspect.Parameter


def promised(kind):
    """Return the entries of that kind, of every release."""
    entries = []
    for promise in RELEASE2PROMISE.values():
        found = promise.get(kind, [])
        entries += found.items() if isinstance(found, dict) else found
    assert entries
    return entries


def breaks(old, new):
    """Yield each way in which a call that fits the function `old` may not fit `new`."""
    remaining = dict(inspect.signature(new).parameters)
    positions = list(remaining)
    for index, before in enumerate(inspect.signature(old).parameters.values()):
        name = before.name
        is_unnamed = before.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL)
        now = remaining.pop(positions[index] if is_unnamed and positions[index:] else name, None)
        if now is None:
            yield f"{name} is gone"
            continue
        kinds = [before.kind]
        if before.kind != Parameter.VAR_POSITIONAL:
            kinds.append(Parameter.POSITIONAL_OR_KEYWORD)
        if now.kind not in kinds:
            yield f"{name} is now {now.kind.name}"
        elif before.kind != Parameter.KEYWORD_ONLY and positions.index(now.name) != index:
            yield f"{name} has moved"
        if before.default is not Parameter.empty and now.default is Parameter.empty:
            yield f"{name} is now required"
        elif before.default not in (Parameter.empty, ..., now.default):
            yield f"{name} no longer defaults to {before.default}"
    for name, now in remaining.items():
        is_variadic = now.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        if now.default is Parameter.empty and not is_variadic:
            yield f"{name} is new and required"


@pytest.fixture
def names():
    """The public names, and one object of each kind that the docs describe."""
    device = get_device()
    public = {
        name: getattr(module, name)
        for module in (pytest_gpulimits, gpulimits_kernels)
        for name in module.__all__
    }
    with Arrays(device) as arrays:
        yield public | {
            "device": device,
            "arrays": arrays,
            "checks": Checks(device),
            "launch": device.plan(1, 1),
            "allocation": device.raw_alloc(1),
            "hollow": arrays.hollow(2**20, "int8"),
            "kernel": device.kernel('extern "C" __global__ void k() {}', "k"),
            "example": device.xp.asarray(np.arange(1, 7, dtype="float32").reshape(2, 3)),
        }


def test_both_releases_are_listed():
    assert RELEASE2PROMISE.keys() >= {"9a3da89", "0ce463a"}


@pytest.mark.emulate_without_gpu
def test_facts(names):
    assert [fact for fact in promised("facts") if not eval(fact, names)] == []


@pytest.mark.emulate_without_gpu
def test_signatures(names):
    faults = [
        f"{name}: {fault}"
        for name, parameters in promised("signatures")
        for fault in breaks(eval(f"lambda {parameters}: None", names), eval(name, names))
    ]
    assert faults == []


@pytest.mark.slow
def test_markers_and_fixtures(pytester):
    markers = promised("markers")
    tests = [f"@pytest.mark.{marker}\ndef test_{n}(): pass" for n, marker in enumerate(markers)]
    tests.append(f"def test_fixtures({', '.join(promised('fixtures'))}): pass")
    pytester.makepyfile("\n".join(["import pytest", *tests]))
    options = "--gpu-emulate=sm_90", "--strict-markers", "--gpu-ledger=ledger", "--gpu-wait=0"
    outcomes = pytester.runpytest_subprocess(*options).parseoutcomes()
    assert outcomes.keys() == {"passed", "skipped"}  # An unknown arch would add a warning.
    assert sum(outcomes.values()) == len(tests)


def test_options(pytester):
    usage = pytester.runpytest("--help").stdout.str()
    flags = re.findall(r"^  (--gpu-[\w-]+=?)", usage, re.M)
    for flag in promised("options"):
        name = flag.removeprefix("--gpu-").removesuffix("=").replace("-", "_")
        assert flag in flags
        assert f"\n  gpu_{name} (" in usage
        assert re.search(rf"\bGPULIMITS_{name.upper()}\b", usage)


@pytest.mark.parametrize("command", promised("commands"))
def test_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record = json.loads((TESTS / "report/samples/run-v1.json").read_bytes())
    for test in record["tests"]:
        test["peak"] = 2**30  # `rules` needs a measurement.
    Path("run.json").write_text(json.dumps(record))
    assert main(command.split()) in (0, 1)  # 1 is the gate's verdict, and 2 is an error.


@pytest.mark.slow
def test_suites(pytester):
    pytester.makepyfile(
        tiers="""
        def pytest_itemcollected(item):
            for tier in ("any", *(mark.name for mark in item.iter_markers())):
                print(f"\\n{tier} {item.path.name}::{item.originalname}")
        """
    )
    options = "-p", "tiers", "--pyargs", "gpulimits_suites", "--collect-only", "-qqs"
    found = set(pytester.runpytest_subprocess(*options).outlines)
    wanted = [f"{tier} {pattern}" for tier, patterns in promised("suites") for pattern in patterns]
    assert [each for each in wanted if not any(fnmatchcase(line, each) for line in found)] == []


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (lambda z, a, b=1, *, c=2, d=5: 0, []),
        (lambda y, a=0, b=1, e=3, c=2, *rest, d=4, **more: 0, []),
        (lambda z, a, b=1, *, d=5: 0, ["c is gone"]),
        (lambda z, a, e=3, b=1, *, c=2, d=5: 0, ["b has moved"]),
        (lambda z, a, *, b=1, c=2, d=5: 0, ["b is now KEYWORD_ONLY"]),
        (lambda z, a, /, b=1, *, c=2, d=5: 0, ["a is now POSITIONAL_ONLY"]),
        (lambda z, a, b=1, *, c=None, d: 0, ["c no longer defaults to 2", "d is now required"]),
        (lambda z, a, b=1, *, c=2, d=5, e: 0, ["e is new and required"]),
    ],
)
def test_which_changes_break_a_call(new, expected):
    assert list(breaks(lambda z, /, a, b=1, *, c=2, d=...: 0, new)) == expected
