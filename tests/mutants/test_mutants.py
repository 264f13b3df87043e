"""Put each historical bug back, in a copy of the kernels, and see the suites catch it."""

import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .catalogue import CRASH, MUTANTS

ROOT = Path(__file__).parents[2]
TIME_LIMIT = 120

FAULT = "illegal memory access|ILLEGAL_ADDRESS|IllegalAddress|KernelFaultError"


class Copy:
    """The kernels and the suites in a directory of their own, which comes first on the path."""

    def __init__(self, directory, options):
        self._directory, self._options = directory, options
        shutil.copytree(ROOT / "suites", directory / "suites")
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "kernels", directory / "gpulimits_kernels", ignore=ignore)

    def mutate(self, mutant):
        path = self._directory / "gpulimits_kernels" / mutant.file
        text = path.read_text(encoding="utf-8")
        assert mutant.old in text, f"{mutant.file} no longer holds the text to substitute"
        path.write_text(text.replace(mutant.old, mutant.new), encoding="utf-8")

    def run(self, *cases):
        """The exit status, which is None after a hang, and the output."""
        command = [sys.executable, "-B", "-m", "pytest", "-p", "gpulimits", "--tb=short", "-q"]
        command += ["-p", "no:unraisableexception", *self._options]
        try:
            child = subprocess.run(
                [*command, *(f"suites/{case}" for case in cases)],
                cwd=self._directory,
                env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"},
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=TIME_LIMIT,
            )
        except subprocess.TimeoutExpired:
            return None, ""
        return child.returncode, child.stdout

    def assert_passes(self, case):
        status, output = self.run(case)
        assert (status, "1 passed" in output) == (0, True), output


def emulated(tmp_path, arch):
    return Copy(tmp_path, [f"--gpu-emulate={arch}"])


def assert_caught(copy, mutant):
    if mutant.reason == CRASH:  # Any set-up can crash, so this one must be seen not to.
        copy.assert_passes(mutant.case)
    copy.mutate(mutant)
    status, output = copy.run(mutant.case)
    if mutant.reason == CRASH:
        assert status is None or (status == 1 and re.search(FAULT, output)), output
    else:
        assert status == 1, output
        assert re.search(f"^E .*(?:{mutant.reason})", output, re.M), output
    if mutant.unseen_by:
        copy.assert_passes(mutant.unseen_by)


@pytest.mark.parametrize("name", MUTANTS)
def test_on_the_emulator(tmp_path, name):
    assert_caught(emulated(tmp_path, MUTANTS[name].arch), MUTANTS[name])


@pytest.mark.needs_real_gpu
@pytest.mark.only_hardware("nvidia", reason="ROCm's clamp hides some")
@pytest.mark.vram("3 GiB")
@pytest.mark.parametrize("name", MUTANTS)
def test_on_a_gpu(tmp_path, name):
    mutant = MUTANTS[name]
    if mutant.gpu_cannot_show:
        pytest.skip(mutant.gpu_cannot_show)
    limits = "rocm" if mutant.arch.startswith("gfx") else ""
    assert_caught(Copy(tmp_path, ["--gpu-require", f"--gpu-launch-limits={limits}"]), mutant)


@pytest.mark.parametrize(
    ("name", "arch"), [("scale-unsigned-product", "gfx942"), ("wave-of-32", "gfx1151")]
)
def test_another_device_hides_it(tmp_path, name, arch):
    copy = emulated(tmp_path, arch)
    copy.mutate(MUTANTS[name])
    copy.assert_passes(MUTANTS[name].case)


def test_a_substitution_that_matches_nothing_fails(tmp_path):
    with pytest.raises(AssertionError, match="no longer holds the text"):
        emulated(tmp_path, "sm_90").mutate(MUTANTS["always-capped"]._replace(old="no such text"))
