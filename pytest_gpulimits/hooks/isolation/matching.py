"""Find, in a new process, the tests that the first session collected."""

import enum
import hashlib
import inspect
import re
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path, PurePath

import pytest

from .. import outcomes
from ..skipping import marks
from .history import Key

_DEPTH = 3  # How far into containers and attributes a parameter is read.
_PLAIN = (str, bytes, int, float, complex, range, slice, type(None), enum.Enum, PurePath)


def key_of(item: pytest.Item) -> Key:
    named = [(name, _describe(value, _DEPTH)) for name, value in marks.parameters(item).items()]
    text = str(sorted(named)).encode(errors="backslashreplace")
    is_gpu_test = marks.has_gpu_marker(item) or marks.uses_device(item, ())
    return Key(item.nodeid, hashlib.blake2s(text, digest_size=8).hexdigest(), is_gpu_test)


def _describe(value: object, depth: int) -> str:
    """Return text that equal values share in every process: no address, and no hash order.

    An array is described by its shape and dtype alone. Its values are often random, and reading
    them could touch the GPU.
    """
    kind = type(value).__qualname__
    try:
        if isinstance(value, _PLAIN):
            return repr(value)
        if depth == 0:
            return kind
        inner = partial(_describe, depth=depth - 1)
        if isinstance(value, Mapping):
            return str(sorted((inner(key), inner(each)) for key, each in value.items()))
        if isinstance(value, set | frozenset):
            return str(sorted(map(inner, value)))
        if isinstance(value, list | tuple):
            return str(list(map(inner, value)))
        if isinstance(value, partial):
            return inner([value.func, value.args, value.keywords])
        if inspect.isfunction(value):  # Lambdas share a name.
            code = value.__code__
            return inner([value.__qualname__, code.co_firstlineno, code.co_code, code.co_consts])
        if inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value):
            return value.__name__
        if all(hasattr(type(value), name) for name in ("shape", "dtype", "ndim", "__array__")):
            return f"{kind}{value.shape}{value.dtype}"  # type: ignore[attr-defined]
        if fields := {k: v for k, v in getattr(value, "__dict__", {}).items() if k[:1] != "_"}:
            return kind + inner(fields)
        return re.sub(r"0x[0-9a-f]+|id='\d+'", "", repr(value))
    except Exception:  # The parameter is any object of the user's.
        return kind


class Missing(pytest.Item):
    """Stands in for a test that this process has not collected, and fails with the reason."""

    reason = ""

    def setup(self) -> None:
        raise outcomes.CannotRun(self.reason)

    def runtest(self) -> None:
        self.setup()

    def repr_failure(self, *args: object, **kwargs: object) -> str:
        return self.reason

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def match(
    session: pytest.Session, keys: Sequence[Key], reason: str | None
) -> tuple[list[pytest.Item], list[pytest.Item]]:
    """Return an item for each key, in order, and the collected items that match no key.

    `reason` says why nothing was collected, if that is so.
    """
    key2items: dict[Key, deque[pytest.Item]] = defaultdict(deque)
    for item in session.items:
        key2items[key_of(item)].append(item)
    nodeids = {key.nodeid for key in key2items}
    matched = []
    for key in keys:
        if key2items[key]:
            matched.append(key2items[key].popleft())
            continue
        path, _, name = key.nodeid.partition("::")
        missing = Missing.from_parent(
            session, name=name or path, nodeid=key.nodeid, path=session.config.rootpath / path
        )
        if key.is_gpu_test:  # So that the run record has it.
            missing.stash[marks.rule_markers_key] = []
        difference = "other parameters under" if key.nodeid in nodeids else "no test with"
        missing.reason = "not run: " + (
            reason
            or f"the run went on in a new process, whose collection differs: it has {difference} "
            "this id. Keep ids, and the values and order of parameters, the same in every process"
        )
        matched.append(missing)
    return matched, [item for items in key2items.values() for item in items]
