"""The user's line in a stack, and the paths that messages give."""

import pytest

from pytest_gpulimits.sources import StackLine, module_at, short_path, users_line

LAUNCH = ["pytest_gpulimits.launch.naming", "triton.backends.nvidia.driver", "triton.runtime.jit"]
CALLERS = ["fla.ops.gla", "torch.autograd.function", "fla.layers", "test_gla", "runpy"]


@pytest.mark.parametrize(
    "inner",
    [
        [],
        ["functools", "torch._ops"],
        LAUNCH,
        [*LAUNCH, "triton.runtime.autotuner", "fla.utils.cache", "triton.runtime.jit"],
    ],
    ids=["its own", "in torch", "a launch", "through a library's own autotuner"],
)
def test_the_user_s_line_is_the_one_that_makes_the_call(inner):
    stack = [StackLine("", 1, "", module) for module in (*inner, *CALLERS)]
    assert users_line(stack).module == "fla.ops.gla"


@pytest.mark.parametrize(
    ("path", "short", "module"),
    [
        ("project/tests/test_a.py", "tests/test_a.py", "test_a"),
        ("project/.venv/lib/site-packages/fla/ops/a.py", "fla/ops/a.py", "fla.ops.a"),
        ("checkout/src/package/a.py", "package/a.py", "package.a"),
        ("elsewhere/a.py", None, "a"),
    ],
)
def test_paths_are_relative_to_the_project_or_the_package(
    tmp_path, monkeypatch, path, short, module
):
    (tmp_path / "project").mkdir()
    (tmp_path / "checkout/src/package").mkdir(parents=True)
    (tmp_path / "checkout/src/package/__init__.py").touch()
    monkeypatch.chdir(tmp_path / "project")
    whole = str(tmp_path / path)
    assert (short_path(whole), module_at(whole)) == (short or whole, module)
