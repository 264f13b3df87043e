"""Find the op's line in the Python stacks that `faulthandler` writes as a process dies."""

import os
import re
import sys
import sysconfig

from ...launch.naming import FRAMEWORKS, quoted

_FRAME = re.compile(r'^  File "([^<].*)", line (\d+) in ', re.MULTILINE)


def notes(stacks: str) -> list[str]:
    """Return a line for a failure's message for each thread that was running the op.

    It quotes the thread's innermost frame outside the plugin, the frameworks and the standard
    library. A thread with no frame in the plugin or a framework is unrelated, and is left out.
    """
    packages = [sys.modules.get(name) for name in (*FRAMEWORKS, "numpy")]
    roots = tuple(root + os.sep for each in packages for root in getattr(each, "__path__", ()))
    found = []
    for thread in stacks.split("\n\n"):
        lines = [(path, int(n)) for path, n in _FRAME.findall(thread) if not _is_standard(path)]
        own = [(path, n) for path, n in lines if not path.startswith(roots)]
        if own and own != lines:
            found.append(quoted(own[0], "it was at").strip())
    return found


def _is_standard(path: str) -> bool:
    """Whether the file is in the standard library, whose folder may also hold site-packages."""
    return path.startswith(sysconfig.get_path("stdlib") + os.sep) and "-packages" not in path
