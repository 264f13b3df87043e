"""The `gpulimits` command line.

Each command is a module of this package with the command's name. It has two functions:
`add_arguments(parser)`, and `run(options)`, which returns the exit status.
"""

import argparse
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

from ..exceptions import GpuLimitsError
from ..report.escaping import visible

_COMMAND2HELP = {
    "report": "merge runs into a matrix of tests by hardware",
    "rules": "write a rule file with measured vram sizes, and with known failures",
    "devices": "show what the plugin sees on this machine",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Any error gives 2, as 1 is a command's verdict."""
    try:
        status = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except (GpuLimitsError, OSError) as error:
        print(f"gpulimits: {visible(str(error))}", file=sys.stderr)
        _drop_unwritable_output()
        return 2
    except Exception:
        traceback.print_exc()
        return 2
    return status


def _drop_unwritable_output() -> None:
    """Python would try to write it again at exit, and change the exit status to 120."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="gpulimits", description="See what pytest-gpulimits ran, and what it can run here."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in _COMMAND2HELP.items():
        command = commands.add_parser(name, help=summary)
        if name in argv:  # Import only the command in use: `report` has no need of NumPy.
            module = import_module(f".{name}", __name__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    options = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A test id may hold characters that the console's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    return int(options.run(options))
