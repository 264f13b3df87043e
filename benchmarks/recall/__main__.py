"""Run `gpu_check.limits` on bugs that libraries have fixed, and print how many it catches."""

import argparse
import fnmatch
import os
from pathlib import Path

from . import wheels
from .case import Case
from .running import Runner
from .scoring import recall, table


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.recall", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="CASE", help="a case, a group or a probe; * is a wildcard")
    add("--wheels", type=Path, required=True, metavar="DIR", help="the folder of the wheels")
    add("--download", action="store_true", help="only download the wheels that it lacks")
    add("--confirm", action="store_true", help="also set off each bug without the plugin")
    add("--logs", type=Path, default=Path("build/recall"), metavar="DIR", help="%(default)s")
    add("--jobs", type=int, default=os.cpu_count(), help="processes at a time (%(default)s)")
    add("--time-limit", type=float, default=300, help="seconds for each process (%(default)s)")
    add("--pytest", action="append", default=[], metavar="OPTION", help="as in --pytest=-v")
    return parser


def _named(cases: list[Case], pattern: str) -> list[Case]:
    """A slow case is matched by its own name alone."""
    return [
        case
        for case in cases
        if pattern == case.name
        or (not case.slow and fnmatch.filter([case.name, case.group, case.probe], pattern))
    ]


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.jobs < 1 or options.time_limit <= 0:
        parser.error("--jobs and --time-limit must be over 0")
    from .cases import CASES  # It imports torch, which --help does without.

    chosen: dict[Case, None] = {}
    for pattern in options.patterns or ["*"]:
        if not (named := _named(CASES, pattern)):
            parser.error(
                f"no case matches {pattern!r}; they are {', '.join(c.name for c in CASES)}"
            )
        chosen.update(dict.fromkeys(named))
    missing = wheels.missing((r for c in chosen for r in (c.buggy, c.fixed)), options.wheels)
    if options.download:
        for release in missing:
            wheels.download(release, options.wheels)
        return
    if missing:
        names = ", ".join(map(str, missing))
        parser.error(f"{options.wheels} has no wheel of {names}; run this with --download first")
    runner = Runner(
        wheel_folder=options.wheels,
        log_folder=options.logs,
        jobs=options.jobs,
        time_limit=options.time_limit,
        confirms=options.confirm,
        pytest_options=options.pytest,
    )
    results = runner.run(list(chosen))
    print(f"{table(results)}\n\n{recall(results)}\n\nThe logs are in {options.logs}.")


if __name__ == "__main__":
    main()
