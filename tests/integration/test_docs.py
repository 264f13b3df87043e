"""Run every example in the README, CONTRIBUTING.md, the docs and examples/."""

import re
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)

# tox makes the same installation as the last of these, in its lint environment.
RUN_BY_CI = "pip install .", "pip install tox", "tox", "pip install -e . --group dev"

ON_A_GPU = [pytest.mark.needs_real_gpu, pytest.mark.only_hardware("nvidia")]
DRY_RUN = [pytest.mark.triton, pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")]
WITH_LIGER = pytest.mark.only_hardware(packages={"liger-kernel": "==0.8.7"})


def blocks(language):
    """Each block in `language`, with the console block that comes next, if one does."""
    for page in PAGES:
        found = [*FENCE.findall(page.read_text(encoding="utf-8")), ("", "")]
        for number, (kind, text) in enumerate(found):
            if kind == language:
                next_kind, next_text = found[number + 1]
                session = next_text if next_kind == "console" else ""
                marks = ON_A_GPU if re.search("^import (torch|cupy)", text, re.M) else []
                marks = DRY_RUN if "--gpu-dry-run" in session else marks
                marks = [*marks, WITH_LIGER] if "from liger_kernel" in text else marks
                yield pytest.param(text, session, id=f"{page.name}-{number}", marks=marks)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_is_of_a_kind_that_is_run(page):
    kinds = " ".join(kind or "none" for kind, _ in FENCE.findall(page.read_text(encoding="utf-8")))
    diagram = "|text" * (page.name == "architecture.md")
    assert re.fullmatch(rf"((python( console)?|toml|sh{diagram}) ?)*", kinds)


@pytest.mark.parametrize(("source", "session"), list(blocks("python")))
def test_python(pytester, source, session):
    """A console block shows lines of the output, with ... for what varies. Else all must pass."""
    pytester.makepyfile(test_example=source)
    if not session:
        outcomes = pytester.runpytest_subprocess("--gpu-emulate=sm_90").parseoutcomes()
        assert list(outcomes) == ["passed"]
    for run in re.split(r"^\$ ", session, flags=re.M)[1:]:
        command, *lines = run.splitlines()
        program, *args = shlex.split(command)
        if program == "pytest":
            result = pytester.runpytest_subprocess(*args)
        else:
            assert program == "gpulimits"
            result = pytester.run(sys.executable, "-m", "pytest_gpulimits.cli", *args)
        patterns = [".*".join(map(re.escape, line.split("..."))) + "$" for line in lines]
        result.stdout.re_match_lines(patterns)


@pytest.mark.parametrize(("settings", "_"), list(blocks("toml")))
def test_settings(pytester, settings, _):
    if settings.startswith("version"):
        pytester.makefile(".toml", gpulimits=settings)
        pytester.makepyfile(**{"tests/large/test_a": "def test_it(): pass"})
        result = pytester.runpytest("--gpu-emulate=sm_90", "--gpu-memory=1G", "-rs")
        result.stdout.fnmatch_lines(["SKIPPED*needs 40 GiB of VRAM*(rule 2 of gpulimits.toml)"])
        return
    pytester.makepyprojecttoml(settings)
    pytester.makepyfile("def test_nothing(): pass")
    result = pytester.runpytest("--strict-config")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["gpulimits: *"])


def commands():
    workflow = (ROOT / "examples/nightly.yml").read_text(encoding="utf-8")
    yield from re.findall(r"run: ((?:pytest|gpulimits) .*)", workflow)
    for block in blocks("sh"):
        yield from (part.strip() for part in re.split(r"&&|\n", block.values[0]) if part.strip())


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(each, marks=DRY_RUN if "--gpu-dry-run" in each else ())
        for each in sorted(set(commands()))
    ],
)
def test_command(pytester, monkeypatch, command):
    """The suites' commands must select tests. tox runs those, and CI runs pip and tox."""
    program, *args = shlex.split(command)
    monkeypatch.chdir(ROOT)
    if re.search("--gpu-write-checks|gpu_checks", command):
        # These are for a library's own folder. tests/writing runs them on one to the end.
        monkeypatch.chdir(pytester.path)
        pytester.mkpydir("liger_kernel")
        pytester.makepyfile(**{f"{args[0]}/test_a": "def test_it(): pass"})
        assert pytester.runpytest_subprocess(*args, "--collect-only").ret == 0
    elif program == "pytest":
        args = [re.sub("(?<=--gpu-report=).*", str(pytester.path / "run.json"), a) for a in args]
        result = pytester.runpytest_subprocess(*args, "--collect-only", "-q")
        needs_torch = "survey" in command  # Without it, those modules are skipped whole.
        assert result.ret in (0, pytest.ExitCode.NO_TESTS_COLLECTED if needs_torch else 0)
    elif program == "gpulimits":
        monkeypatch.chdir(pytester.path)
        for name in (arg for arg in args if arg.endswith(".json")):
            Path(name).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / "tests/report/samples/run-v1.json", name)
        result = pytester.run(sys.executable, "-m", "pytest_gpulimits.cli", *args)
        notes = ["1 test faulted, so the peak of that run was ignored:"] * ("rules" in args)
        assert (result.ret, result.errlines[:1]) == ("--fail-never-ran" in args, notes)
    elif re.fullmatch("python -m benchmarks (checking|merging|emulator overhead)", command):
        # These take minutes, so only the name is tried.
        result = pytester.run(sys.executable, *args[:-1], "none")
        result.stderr.fnmatch_lines([f"there is no benchmark 'none'; name any of *{args[-1]}*"])
    elif command.startswith("python -m benchmarks.recall"):
        # It needs the network and a GPU, so only the options are tried.
        result = pytester.run(sys.executable, *args, "--jobs=0")
        result.stderr.fnmatch_lines(["*error: --jobs and --time-limit must be over 0"])
    elif command == "python -m benchmarks sharing":
        pytester.run(sys.executable, *args).stdout.fnmatch_lines(["| 2 | * s | * s | * |"])
    elif program == "python":
        result = pytester.run(sys.executable, *args)
        result.stderr.fnmatch_lines(["the benchmarks time a GPU, and none was found*"])
    else:
        assert command in RUN_BY_CI


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        text = (page.parent / (path or page.name)).read_text("utf-8", errors="replace")
        titles = re.findall(r"^#+ (.*)", text, re.M)
        assert not anchor or anchor in [
            re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles
        ]


def test_examples(pytester):
    options = "-m", "not nightly", "--gpu-memory=1GiB", "-rs"
    result = pytester.runpytest_subprocess(ROOT / "examples", *options)
    outcomes = result.parseoutcomes()
    assert (result.ret, outcomes["passed"], outcomes["xfailed"]) == (0, 3, 2)
    skips = [line for line in result.outlines if line.startswith("SKIPPED")]
    assert skips
    assert all(re.search("could not import|needs a real GPU", line) for line in skips)
