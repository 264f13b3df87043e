"""The ids of findings. Users store them, so a change to one of these forms breaks their lists.

    softmax_kernel@3fa2c1   a line of a kernel or a function, by a hash of its text
    ...@3fa2c1/overflow     the same, if an integer wraps there; also /layout and /race
    softmax@grid.y          a limit that one of the op's launches breaks
    softmax@in-place        the op changes an argument in some calls, but not in the example
    softmax:strided-x       how the call differs from the example
    softmax:bounds/poison   if it does not differ: the probe, and what goes wrong

None holds a line number, a size, or anything of the card or its memory.
"""

import hashlib
import re
from collections.abc import Sequence

from ...sources import Site
from ..call.example import Call
from .changes import Change

_MOST_CHARACTERS = 48  # Of an id's part that describes the call.


def of_op(call: Call) -> str:
    """Return the op's part of an id. A lambda has no name, so it goes by the names that it uses."""
    code = getattr(call.op, "__code__", None)
    if code is not None and call.name == "<lambda>":
        return f"lambda.{_digest(' '.join([*code.co_names, *code.co_freevars]), 4)}"
    return _plain(call.name)


def of_site(site: Site) -> str:
    """White space, parentheses and comments are left out, so that reformatting keeps the id."""
    code = re.sub(r"[\s()]+", "", site.statement or re.sub(r"\s#.*", "", site.text))
    return f"{_plain(site.function)}@{_digest(code, 6)}"


def of_limit(op: str, limit: str) -> str:
    return f"{op}@{limit}"


def of_work_in_place(op: str) -> str:
    return f"{op}@in-place"


def of_variation(op: str, probe: str, changes: Sequence[Change]) -> str:
    """Two probes that make the same changes give the same id."""
    kind2subjects: dict[str, list[str]] = {}
    for kind, subject in changes:
        kind2subjects.setdefault(kind, []).append(_plain(subject))
    parts = [
        f"{_plain(kind, kept='-')}-{','.join(each)}".rstrip("-,")
        for kind, each in kind2subjects.items()
    ]
    text = "+".join(parts) or probe
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS - 7]}.{_digest(text, 6)}"
    return f"{op}:{text}"


def with_symptom(finding_id: str, symptom: str) -> str:
    return f"{finding_id}/{symptom}"


def variation_in(finding_id: str) -> str | None:
    """Return the id of the variation that a finding's id names. None if it names a place."""
    return None if "@" in finding_id else finding_id.partition("/")[0]


def _plain(name: str, kept: str = ",") -> str:
    """Return a name with no character that an id, a shell or Markdown treats specially."""
    return re.sub(rf"[^\w{kept}]+", ".", name).strip(".")


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]
