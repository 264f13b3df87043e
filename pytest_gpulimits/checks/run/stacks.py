"""Find the op's line in the Python stacks that `faulthandler` writes as a process dies."""

import re

from ...launch.naming import quoted
from ...sources import StackLine, is_framework, module_at, users_line

_FRAME = re.compile(r'^  File "([^<].*)", line (\d+) in (.*)', re.MULTILINE)


def notes(stacks: str) -> list[str]:
    """Return a line for a failure's message for each thread that was running the op.

    A thread with no frame in the plugin or a framework is unrelated, and is left out.
    """
    found = []
    for thread in stacks.split("\n\n"):
        stack = [
            StackLine(path, int(line), function, module_at(path))
            for path, line, function in _FRAME.findall(thread)
        ]
        own = users_line(stack)
        if own and any(is_framework(each.module) for each in stack):
            found.append(quoted((own.path, own.line), "it was at").strip())
    return found
