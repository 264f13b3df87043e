"""Find the processes that tests have started and left running on the GPU."""

import re
from collections.abc import Iterator
from contextlib import suppress

import psutil

_GPU_LIBRARY = re.compile(r"/lib(cuda|amdhip64)\.so")


def leftover_processes() -> Iterator[str]:
    """Yield a clause that names each one and its test. This is slow: it reads every process.

    A process inherits PYTEST_CURRENT_TEST from the test that starts it, even as a daemon.
    """
    me = psutil.Process()
    ours = {me, *me.parents()}
    enclosing = _test_of(me)  # The test that started this whole run, if one did.
    for process in psutil.process_iter():
        with suppress(psutil.Error, AttributeError):  # macOS has no `memory_maps`.
            test = _test_of(process)
            if process in ours or test in (None, enclosing):
                continue
            if any(_GPU_LIBRARY.search(mapping.path) for mapping in process.memory_maps()):
                yield f"{test} started process {process.pid}, which still uses the GPU"


def _test_of(process: psutil.Process) -> str | None:
    """Return the id of the test that started the process, from its initial environment."""
    with suppress(psutil.Error):
        return process.environ().get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0] or None
    return None
