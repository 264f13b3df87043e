"""Isolation changes no result: compare a plain run of each project with an isolated one."""

import difflib
import fnmatch
import os
import pprint
import re
import subprocess
import sys
import textwrap
import xml.etree.ElementTree as ET
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from ..fake_gpu.conftest import install, libraries  # noqa: F401
from .corpus import PROJECTS

HEAD = """\
import logging, os, sys, warnings, pytest; from pathlib import Path; from pytest import mark
from pytest_middle import middle; gpu = mark.emulate_without_gpu
"""
MIDDLE = """
import ctypes, os, resource, pytest

def middle():
    how = os.environ["MIDDLE"]
    if how == "crash":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(8)
    if how == "fault":
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuInit(0), driver.fakeAllocate(ctypes.c_longlong(0)), driver.fakeFault()
    if how == "fail":
        pytest.fail("failed")
"""
# Times, addresses, and what depends on the machine's free memory.
VOLATILE = (
    r"(time|timestamp|start|stop|started|wait|usable_memory|datetime|date_str)\W+[\d.:+T-]+[\d.e-]*"
    r"|gpu_wait\" value=\"[\d.]+| in [\d.]+s|0x[0-9a-f]+|[\d.]+ .iB usable|ago\)|\(cache from.*"
)


class Run(NamedTuple):
    status: int
    output: str
    junit: dict
    files: dict


def run(directory, project, args, middle):
    source = textwrap.dedent(project.source).replace("MIDDLE", "@gpu\ndef test_middle(): middle()")
    files = {"test_it.py": HEAD + source, "pytest_middle.py": MIDDLE, "pytest.ini": ""}
    files |= {name: textwrap.dedent(text) for name, text in project.files.items()}
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)

    def pytest_run(arguments, middle):
        command = f"-B {project.python} -m pytest -p gpulimits --gpu-emulate=sm_80 {arguments}"
        return subprocess.run(
            [sys.executable, *command.split()],
            cwd=directory,
            env={**os.environ, "MIDDLE": middle, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def steady(text):
        return re.sub(VOLATILE, "", text.replace(str(directory), "."))

    if project.first is not None:
        pytest_run(project.first, "")
    done = pytest_run(f"-rA --junitxml=junit.xml {project.args} {args}", middle)
    written = {
        path.relative_to(directory).as_posix(): steady(path.read_text())
        for path in directory.rglob("*")
        if path.is_file() and not path.name.startswith(".coverage") and path.suffix != ".pyc"
    }
    junit = {}
    if "junit.xml" in written:
        suite = ET.parse(directory / "junit.xml").find("testsuite")
        junit["suite"] = [each.attrib for each in suite.findall("properties/property")]
        junit["counts"] = [suite.get(key) for key in ("tests", "failures", "errors", "skipped")]
        for case in suite.findall("testcase"):
            text = steady(ET.tostring(case, encoding="unicode"))
            junit.setdefault(case.get("name"), []).append(text)
    # The lines of = and - are as long as the path and the time in them leave room for.
    output = re.sub(r"([=-])\1{2,}", r"\1", steady(done.stdout + done.stderr))
    return Run(done.returncode, output, junit, written)


def both(tmp_path, project, plain, isolated):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(run, tmp_path / "one", project, *plain)
        return first.result, pool.submit(run, tmp_path / "two", project, *isolated).result


def assert_same(plain, isolated):
    lines = (pprint.pformat(tuple(each), width=200).splitlines() for each in (plain, isolated))
    difference = "\n".join(difflib.unified_diff(*lines, "plain", "isolated", n=0))
    assert not difference, difference


WORKER = "-p xdist -n1"
CASES = [pytest.param(name, "", id=name) for name in PROJECTS]
CASES += [pytest.param(n, WORKER, id=f"{n} under -n") for n in PROJECTS if PROJECTS[n].xdist]


@pytest.fixture(autouse=True)
def _no_options(monkeypatch):
    for name in ("PYTEST_ADDOPTS", "PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(("name", "workers"), CASES)
def test_nothing_differs_until_something_dies(tmp_path, name, workers):
    project = PROJECTS[name]
    # --gpu-timeout warns where it has no GPU test to time.
    has_gpu_test = "MIDDLE" in project.source
    option = "--gpu-timeout=100" if has_gpu_test and len(name) % 2 else "--gpu-isolate"
    plain, isolated = (
        f() for f in both(tmp_path, project, (workers, ""), (f"{workers} {option}", ""))
    )
    assert fnmatch.filter(plain.output.splitlines(), f"*{project.expected}"), plain.output
    if "Traceback" in plain.output:  # Python's own, which starts with the frames of the launcher.
        plain, isolated = (
            each._replace(output=re.sub(r"(?s)Traceback.*\n(?=\S)", "", each.output))
            for each in (plain, isolated)
        )
    assert_same(plain, isolated)


WITH_MIDDLE = [name for name in PROJECTS if "middle" in PROJECTS[name].source.lower()]
# The plugins whose state is in memory, which a hand-over must also keep from being misused.
STATEFUL = "outcomes", "lock in", "last failed", "temporary", "syrupy", "pytest-b", "pytest-cov"


@pytest.mark.parametrize(
    ("name", "workers", "death"),
    [
        pytest.param(name, workers, death, id=f"{name}{' under -n' * bool(workers)}, {death}")
        for name in WITH_MIDDLE
        for workers, death, applies in [
            ("", "crash", True),
            ("", "fault", name.startswith(STATEFUL)),
            (WORKER, "crash", PROJECTS[name].xdist and name.startswith(STATEFUL)),
            (WORKER, "fault", name in ("outcomes", "pytest-cov")),
        ]
        if applies
    ],
)
def test_a_death_changes_no_other_tests_result(tmp_path, install, name, workers, death):  # noqa: F811
    install(cuda_devices=1)
    option = "--gpu-isolate" if death == "crash" else ""
    workers += " -p no:unraisableexception"  # It is slow, and the cases above have it.
    runs = both(tmp_path, PROJECTS[name], (workers, "fail"), (f"{workers} {option}", death))
    plain, split = (result() for result in runs)
    assert ("SIGSEGV" if death == "crash" else "the GPU faulted") in split.junit["test_middle"][0]

    def others(run):
        files = {name: text for name, text in run.files.items() if name != "junit.xml"}
        if "record.json" in files:
            files["record.json"] = re.findall(
                r'"(?:id|outcome|complete)": ?("[^"]*"|\w+)', files["record.json"]
            )
        # The outcome of each test, the count of each outcome, and the line of progress.
        lines = re.findall(r"(?m)^(?:[A-Z]{5,} .*|= \d.*|.*\[100%\])$", run.output)
        lines = [line.partition(" - ")[0] for line in lines if "test_middle" not in line]
        return run.status, lines, {**run.junit, "test_middle": None}, files

    assert_same(others(plain), others(split))
