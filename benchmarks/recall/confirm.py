"""Set off one case's bug without the plugin, and say in the exit status whether it showed."""

import sys

from .case import load_case

SHOWN = 42  # Not 1, which is the status after an exception.

if __name__ == "__main__":
    case = load_case(sys.argv[1])
    assert case.confirm, f"{case.name} has no confirm function"
    sys.exit(SHOWN if case.confirm(case.example) else 0)
