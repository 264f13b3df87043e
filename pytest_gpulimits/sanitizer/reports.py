"""Read compute-sanitizer's log, and word its reports with the lines of the user's source."""

import gc
import linecache
import re
import sys
from collections.abc import Sequence
from pathlib import PurePath

from ..diagnostics import SOURCE_NAME, relocate, source_lines
from ..hardware.native.cupti import demangle
from ..launch.audit import shortened
from ..launch.origins import OwnKernel
from ..sources import short_path

_PREFIX = "========="
_MOST_REPORTS, _MOST_LINES = 3, 6

# The first line of a report on a kernel. All else is about the tool, the process or an API call.
_FINDING = re.compile(
    r"Race reported between|Barrier error detected|Invalid __\w+__ |Potential invalid __shared__"
    r"|Out-of-range \w+ |Misaligned |Stack overflow|Illegal instruction"
)
# An error of the sanitizer's own. How the process ended does not matter, as it ends abruptly.
_COMPLAINT = re.compile(
    r"(?:Error|Fatal|Internal Sanitizer Error): (?!process didn't terminate|couldn't find exit)",
    re.IGNORECASE,
)
# A place in a kernel's code. The second form is that of older releases.
_PLACE = re.compile(
    r"""(?: (?<=at\ ) | (?<=Frame:) | (?<=Frame:\ ) )
    (?: (?P<symbol>\S.*?) \+0x[\da-f]+ (?: \ in\ (?P<file>.+?):(?P<line>\d+) )?
      | 0x[\da-f]+ \ in\ (?: (?P<old_file>.+?):(?P<old_line>\d+): )? (?P<old_symbol>\S+) )
    (?: \ \[\d+\ hazards?\] )? $""",
    re.VERBOSE,
)
_LINE_FLAG = (
    "The kernel has no line information. Compile it with -lineinfo: that is "
    'extra_cuda_cflags=["-lineinfo"] in torch, and options=("-lineinfo",) in CuPy.'
)


def paragraphs(log: str) -> list[list[str]]:
    """Split a log into its messages. Each starts with a line that is not indented."""
    found: list[list[str]] = []
    for line in log.splitlines():
        text = line.removeprefix(_PREFIX)
        if not (line.startswith(_PREFIX) and text.strip()):
            continue
        if text.startswith("  ") and found:
            found[-1].append(text.strip())
        else:
            found.append([text.strip()])
    return found


def complaint(log: str) -> str | None:
    """Return the sanitizer's first error about itself, such as that it cannot use the device."""
    firsts = (lines[0] for lines in paragraphs(log) if not _FINDING.search(lines[0]))
    return next(filter(_COMPLAINT.match, firsts), None)


def describe(log: str, tool: str, kernels: Sequence[OwnKernel]) -> str | None:
    """Return the message for a log's reports on kernels, or None if it has none."""
    places2text: dict[frozenset[object], str] = {}
    has_lines = True
    for lines in paragraphs(log):
        if _FINDING.search(lines[0]):
            places = list(filter(None, map(_PLACE.search, lines)))
            has_lines &= any(_file_and_line(each) for each in places)
            key = frozenset(_file_and_line(each) or _symbol(each) for each in places)
            if key not in places2text:
                places2text[key] = _report(lines, kernels)
    texts = list(places2text.values())
    if not texts:
        return None
    if len(texts) > _MOST_REPORTS:
        texts[_MOST_REPORTS:] = [f"and {len(texts) - _MOST_REPORTS} more"]
    lines = [f"compute-sanitizer's {tool} reports:", *texts]
    return "\n".join(lines if has_lines else [*lines, _LINE_FLAG])


def _symbol(place: re.Match[str]) -> str:
    return place["symbol"] or place["old_symbol"]


def _file_and_line(place: re.Match[str]) -> tuple[str, int] | None:
    file = place["file"] or place["old_file"]
    return (file, int(place["line"] or place["old_line"])) if file else None


def _report(lines: Sequence[str], kernels: Sequence[OwnKernel]) -> str:
    """Word one report. An inlined function has its own name, so its kernel is named further on."""
    symbols = {_symbol(place) for place in filter(None, map(_PLACE.search, lines))}
    named = [each for each in kernels if each.symbol in symbols] or kernels
    sources = set(map(_source_of, named))
    source = sources.pop() if len(sources) == 1 else None
    first, *others = dict.fromkeys(_with_source(line, source) for line in lines)
    return "\n".join([f"  {first}", *(f"    {line}" for line in others[:_MOST_LINES])])


def _with_source(line: str, source: str | None) -> str:
    """Return a line of a report, with the place that it names in the user's terms."""
    place = _PLACE.search(line)
    if place is None:
        return line
    start, name = line[: place.start()], shortened(demangle(_symbol(place)))
    if (found := _file_and_line(place)) is None:
        return start + name
    file, number = found
    text = linecache.getline(file, number).strip()
    if source is not None:
        # A run-time compiler names the source after a temporary file, or a #line directive.
        texts, short = source_lines(source), f"{PurePath(file).name}:{number}"
        if short not in texts and not text:
            short = f"{SOURCE_NAME}:{number}"
        if short in texts:
            return f"{start}{relocate(short, source)}, in {name}\n      {texts[short]}"
    return f"{start}{short_path(file)}:{number}, in {name}" + (f"\n      {text}" if text else "")


def _source_of(kernel: OwnKernel) -> str | None:
    """CuPy deletes the file that it compiles, but its RawKernel keeps the text."""
    if not kernel.is_from_cupy:
        return kernel.source
    raw = sys.modules["cupy"].RawKernel
    codes = {e.code for e in gc.get_objects() if type(e) is raw and e.name == kernel.symbol}
    return codes.pop() if len(codes) == 1 else None
