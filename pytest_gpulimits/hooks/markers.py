"""Declare the markers, and catch a size function that is passed without its keyword."""

import inspect
from functools import partial
from typing import Any

import pytest

from . import compat

_HARDWARE = (
    "*hardware, reason=None, driver=None, runtime=None, memory=None, platform=None, packages=None"
)

_GPU_MARKER2HELP = {
    "vram": "(size, *, gib=None, bytes=None, oom=None): skip unless the device has this much.",
    "host_memory": "(size, *, gib=None, bytes=None): skip unless the host has this much memory.",
    "skip_hardware": f"({_HARDWARE}): skip on any of these.",
    "only_hardware": f"({_HARDWARE}): skip on all but these.",
    "xfail_hardware": (
        f"({_HARDWARE}, strict=True, run=True, raises=None, findings=None): a known bug on these."
    ),
    "known_findings": "(*ids, reason=None): these findings of gpu_check do not fail the test.",
    "clear_last_error": ": the test fails an allocation or a launch on purpose.",
    "fence": "(on=True): fence this test's allocations as --gpu-fence does, or opt out of that.",
    "needs_real_gpu": "(count=1): skip without real hardware, even under --gpu-emulate.",
    "emulate_without_gpu": ": with no GPU, run on the host emulator.",
}

_TIER2HELP = {
    "quick": ": a tier for -m: small cases.",
    "pre_checkin": ": a tier for -m: cases to run before a change lands.",
    "nightly": ": a tier for -m: full-size cases.",
    "extra": ": a tier for -m: cases past 2^32 threads.",
}

# Any of these makes a test a GPU test.
GPU_MARKERS = frozenset(_GPU_MARKER2HELP)
TIERS = frozenset(_TIER2HELP)


class _SizeMarker(pytest.MarkDecorator):
    """`vram` or `host_memory`, which refuses a function as its only argument.

    pytest takes the lone function in `@mark.vram(f)` for the thing being decorated.

    The test below is then passed to `f`, and replaced by the result. By collection nothing is
    left to show that there was a test, so this has to be caught when the marker is called.
    """

    def __init__(self, mark: pytest.Mark) -> None:
        self.mark = mark

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if len(args) == 1 and callable(args[0]) and not kwargs:
            caller = inspect.stack(context=0)[1]
            function = getattr(args[0], "__name__", "f").replace("<lambda>", "lambda ...")
            pytest.fail(
                f"{caller.filename}:{caller.lineno}: {self.name} was given {function} in place of "
                f'a size. Write {self.name}("16 GiB"), or pass a function of the test\'s '
                f"parameters by keyword: {self.name}(bytes=f) or {self.name}(gib=f)",
                pytrace=False,
            )
        return super().__call__(*args, **kwargs)


def declare(config: pytest.Config) -> None:
    for name, help_text in {**_GPU_MARKER2HELP, **_TIER2HELP}.items():
        config.addinivalue_line("markers", name + help_text)
    for name in ("vram", "host_memory"):
        # It is set already if this run is nested in another.
        if name not in vars(pytest.mark) and (mark := compat.bare_mark(name)):
            setattr(pytest.mark, name, _SizeMarker(mark))
            config.add_cleanup(partial(delattr, pytest.mark, name))
