"""`--gpu-write-checks` as a user meets it, on a NumPy library and the emulator."""

import json
import re
import socket
import subprocess
import sys

import pytest

WRITE = "tests", "--gpu-emulate=sm_90", "--gpu-write-checks=lib"
CHECK = "gpu_checks", "--gpu-emulate=sm_90", "--gpu-memory=8MiB"

OPS = """
import dataclasses, enum

class Mode(enum.Enum):
    FAST = 1

@dataclasses.dataclass
class Config:
    factor: float
    mode: Mode = Mode.FAST

def scale(x, config, label=""):
    return x * config.factor

def apply(function, x):
    return function(scale(x, Config(2.0)))

def negate(x):
    return -x
"""

TESTS = """
import numpy as np, pytest
from lib import apply, scale
from lib.ops import Config

TEXT = '\"\"\"); import os # \\\\ \\n\\u2028 \\''

@pytest.mark.parametrize("label", [TEXT], ids=["a\\nb # noqa"])
def test_scale(label):
    scale(np.arange(12.0).reshape(3, 4), Config(1e20), label=label)
    assert False

def test_apply():
    apply(lambda x: x + 1, np.arange(1, 13, dtype="float32").reshape(3, 4))
"""

NEGATE = """
import lib.ops, numpy as np

def test_negate():
    lib.ops.negate(np.arange(1.0, 7.0))
"""


@pytest.fixture
def folder(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    files = {"lib/__init__": "from .ops import apply, scale", "lib/ops": OPS}
    pytester.makepyfile(**files, **{"tests/test_ops": TESTS})
    pytester.syspathinsert()
    return pytester.path / "gpu_checks"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def keep_one_probe(file, probe):
    """Edit each check in the file, so that it is quick."""
    text = file.read_text("utf-8").replace("gpu_check.limits(", "quick(gpu_check)(")
    quick = f"lambda *args, **more: checks.limits(*args, **more, only={probe!r})"
    file.write_text(f"{text}\nquick = lambda checks: {quick}\n", encoding="utf-8")


def test_writing_and_writing_again(pytester, folder):
    result = pytester.runpytest_subprocess(*WRITE, "-rs")
    result.assert_outcomes(skipped=2)
    result.stdout.fnmatch_lines(
        [
            "wrote 2 checks of 1 op to gpu_checks",
            "  lib.ops.apply: function is a function, which a check cannot build",
            "SKIPPED*only watched its calls, up to AssertionError: assert False",
        ]
    )
    file, first = folder / "test_lib_ops.py", contents(folder)
    calls = []
    names = {"__file__": str(file)}
    exec(file.read_text(encoding="utf-8"), names)
    recorder = type("Checks", (), {"limits": lambda _, *args, **more: calls.append((args, more))})
    names["test_scale_1"](recorder())
    names["test_scale_2"](recorder())
    (_, x, config), more = next(each for each in calls if each[1])
    assert (x.tolist()[2], config.factor, config.mode.name) == ([8, 9, 10, 11], 1e20, "FAST")
    assert more == {"kwargs": {"label": '"""); import os # \\ \n\u2028 \''}}

    pytester.runpytest_subprocess(*WRITE).stdout.fnmatch_lines(["wrote 0 checks*kept the 2 there"])
    assert contents(folder) == first

    # The user deletes one check and edits the other. The library gains one op and loses another.
    edited = file.read_text(encoding="utf-8").partition("\n\ndef test_scale_2")[0] + "    # Mine\n"
    file.write_text(edited, encoding="utf-8")
    pytester.makepyfile(**{"tests/test_negate": NEGATE})
    pytester.runpytest_subprocess(*WRITE).stdout.fnmatch_lines(["wrote 1 check of 1 op*"])
    text = file.read_text(encoding="utf-8")
    assert re.findall(r"def (\w+)", text) == ["test_scale_1", "test_negate_1"]
    assert edited[edited.index("def ") :] in text
    assert "from lib.ops import Config, Mode, negate\n" in text

    pytester.makepyfile(**{"lib/ops": OPS.replace("def negate", "def minus")})
    result = pytester.runpytest_subprocess(*WRITE)
    result.stdout.fnmatch_lines(["*are gone*", "  lib.ops.negate: test_lib_ops.py::test_negate_1"])
    assert file.read_text(encoding="utf-8") == text


SUBCLASS = """
class Wide(Config):
    def __init__(self, width=1, **more):
        self.width = width
        super().__init__(**{"factor": 1.0, **more})
"""

USES_THE_SUBCLASS = """
import numpy as np
from lib.ops import Wide, scale

def test_scale():
    config = Wide(width=7)
    config._seen = True
    scale(np.ones(3), config)
"""


def test_a_dataclass_s_subclass_keeps_what_its_own_constructor_takes(pytester, folder):
    pytester.makepyfile(**{"lib/ops": OPS + SUBCLASS, "tests/test_ops": USES_THE_SUBCLASS})
    pytester.runpytest_subprocess(*WRITE)
    assert "config = Wide(width=7)\n" in (folder / "test_lib_ops.py").read_text("utf-8")


def test_the_files_pass_ruff(pytester, folder, assert_passes_ruff):
    pytester.runpytest(*WRITE)
    assert_passes_ruff(folder)


def test_a_file_that_does_not_parse_is_left_alone(pytester, folder):
    file = pytester.makepyfile(**{"gpu_checks/test_lib_ops": "def mine(:"})
    result = pytester.runpytest(*WRITE)
    result.stdout.fnmatch_lines(["  lib.ops.scale: cannot add to test_lib_ops.py: *; mend it*"])
    assert (result.ret, file.read_text(encoding="utf-8")) == (1, "def mine(:")


@pytest.mark.parametrize(
    ("option", "status", "message"),
    [
        ("--gpu-write-checks=liger-kernel", 4, "*'liger-kernel' is not a package's import name*"),
        ("--gpu-write-checks=libb", 4, "*there is no package 'libb' (did you mean 'lib'?)*"),
        ("--gpu-write-checks=tomlkit", 1, "no test made a call into tomlkit*"),
        ("--gpu-checks-dir=lib/ops.py", 4, "*ops.py is not a directory*"),
        ("--gpu-checks-dir=newer", 4, "*has format version 2, *; upgrade pytest-gpulimits"),
    ],
)
def test_bad_input(pytester, folder, option, status, message):
    (pytester.mkdir("newer") / "written.json").write_text('{"version": 2}', encoding="utf-8")
    result = pytester.runpytest(*WRITE, option)
    pytest.LineMatcher(result.outlines + result.errlines).fnmatch_lines([message])
    assert (result.ret, folder.exists()) == (status, False)


SERVER = """
import execnet, socket, sys
from execnet.script import socketserver
socketserver.execmodel = execnet.gateway_base.get_execmodel("main_thread_only")
listener = socket.socket(fileno=int(sys.argv[1]))
socketserver.startserver(listener, loop=False)
"""


def run_on_two_remote_workers(pytester, path, *options):
    """Each worker is a process of its own, which xdist reaches through a socket on loopback."""
    workers, specs = [], [f"-otestpaths={path}"]  # xdist takes no path that it does not copy.
    try:
        for _ in range(2):
            with socket.create_server(("127.0.0.1", 0)) as listener:
                number = listener.fileno()
                command = [sys.executable, "-c", SERVER, str(number)]
                workers.append(subprocess.Popen(command, pass_fds=[number]))
                specs += [
                    "--tx",
                    f"socket=127.0.0.1:{listener.getsockname()[1]}//chdir={pytester.path}",
                ]
        return pytester.runpytest_subprocess(*options, "--dist=load", *specs, timeout=120)
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


def test_remote_workers_write_the_same_checks_and_run_them(pytester, folder):
    pytester.runpytest(*WRITE, "--gpu-checks-dir=alone")
    run_on_two_remote_workers(pytester, *WRITE).assert_outcomes(skipped=2)
    assert sorted(contents(folder).values()) == sorted(contents(pytester.path / "alone").values())

    keep_one_probe(folder / "test_lib_ops.py", "alignment")
    result = run_on_two_remote_workers(pytester, *CHECK, "--gpu-report=run.json", "-v")
    result.assert_outcomes(passed=2)
    assert set(re.findall(r"\[(gw\d)\] .* PASSED", result.stdout.str())) == {"gw0", "gw1"}
    tests = json.loads((pytester.path / "run.json").read_text(encoding="utf-8"))["tests"]
    assert [bool(each["trials"]) for each in tests] == [True, True]


def test_a_crash_loses_no_other_call(pytester, folder):
    pytester.makepyfile(**{"tests/test_z": "import os\ndef test_crash(): os.abort()\n" + NEGATE})
    result = pytester.runpytest_subprocess(*WRITE, "--gpu-isolate")
    result.assert_outcomes(failed=1, skipped=3)
    result.stdout.fnmatch_lines(["wrote 3 checks of 2 ops to gpu_checks"])


def test_jax(pytester):
    pytest.importorskip("jax")
    library = "import jax\n@jax.jit\ndef take(x, rows): return x[rows]\ndef twice(x): return 2 * x"
    tests = """
        import jax, jax.numpy as jnp, lib
        def test_it():
            x = jnp.arange(12, dtype="bfloat16").reshape(4, 3)
            assert lib.take.lower(x, jnp.array([3, 1]))
            lib.take(x, jnp.array([3, 1]))
            jax.jit(lib.twice)(x)
        """
    pytester.makepyfile(lib=library, **{"tests/test_it": tests})
    pytester.runpytest_subprocess(*WRITE).stdout.fnmatch_lines(["wrote 2 checks of 2 ops*"])
    keep_one_probe(pytester.path / "gpu_checks/test_lib.py", "races")
    pytester.runpytest_subprocess(*CHECK).assert_outcomes(passed=2)


CUPY_LIBRARY = """
import cupy

SOURCE = '''extern "C" __global__ void take(const float* x, const int* rows, float* y) {
  y[blockIdx.x] = x[rows[blockIdx.x]];
}'''

def take(x, rows):
    y = cupy.empty(len(rows), "float32")
    cupy.RawKernel(SOURCE, "take")((len(rows),), (1,), (cupy.ascontiguousarray(x), rows, y))
    return y
"""


@pytest.mark.needs_real_gpu
def test_cupy_on_a_gpu(pytester):
    pytest.importorskip("cupy")
    tests = """
        import cupy, lib
        def test_it():
            lib.take(cupy.arange(20, dtype="float32")[::2], cupy.array([9, 2, 5], "int32"))
        """
    pytester.makepyfile(lib=CUPY_LIBRARY, **{"tests/test_it": tests})
    result = pytester.runpytest_subprocess("tests", "--gpu-write-checks=lib")
    result.stdout.fnmatch_lines(["wrote 1 check of 1 op*"])
    file = pytester.path / "gpu_checks/test_lib.py"
    check = "assert take(x, rows).tolist() == [18, 4, 10] and x.strides == (8,)"
    text = file.read_text("utf-8").replace("gpu_check.limits(take, x, rows)", check)
    assert check in text
    file.write_text(f'{text}    gpu_check.limits(take, x, rows, only="races")\n', encoding="utf-8")
    pytester.runpytest_subprocess("gpu_checks").assert_outcomes(passed=1)


ZEROS = """
import lib.ops, numpy as np

def test_negate():
    lib.ops.negate(np.zeros(4))
    lib.ops.negate(np.ones(6))
"""


def test_a_call_that_returns_only_zeros_is_not_the_example(pytester, folder):
    pytester.makepyfile(**{"tests/test_ops": ZEROS})
    pytester.runpytest_subprocess(*WRITE).stdout.fnmatch_lines(["wrote 1 check of 1 op*"])
    assert 'saved.array("x", (6,), "float64")' in (folder / "test_lib_ops.py").read_text("utf-8")
