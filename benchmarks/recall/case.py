"""A bug that a library fixed: its two releases, and the example call that is checked."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple


class Release(NamedTuple):
    library: str  # Its name on PyPI.
    version: str

    def __str__(self) -> str:
        return f"{self.library}=={self.version}"


class Call(NamedTuple):
    """`op(*args)`, and a plain function of the same arguments that gives the right result."""

    op: Callable[..., Any]
    args: tuple[Any, ...]
    reference: Callable[..., Any] | None = None


Example = Callable[..., Call]


@dataclass(frozen=True)
class Case:
    """One bug.

    Attributes:
        example: Returns an everyday call. Its keywords, if given, change that call.
        commit: The library's commit that fixed the bug.
        probe: The only probe that is run.
        trigger: What sets the bug off, and what happens then.
        confirm: Given `example`, sets the bug off without the plugin. Returns whether it showed.
        needs_reference: Whether `gpu_check.limits` is given the call's reference.
        options: More options for pytest.
        slow: Whether it compiles for so long that it runs only when it is named.
    """

    example: Example
    buggy: Release
    fixed: Release
    commit: str
    probe: str
    trigger: str
    confirm: Callable[[Example], bool] | None = None
    needs_reference: bool = False
    options: tuple[str, ...] = ()
    slow: bool = False

    @property
    def name(self) -> str:
        return self.example.__name__

    @property
    def group(self) -> str:
        """The name of its module, which has a recall of its own."""
        return self.example.__module__.rpartition(".")[2]

    @property
    def path(self) -> str:
        """What `load_case` takes, in another process."""
        return f"{self.example.__module__}:{self.name}"


def case(library: str, buggy: str, fixed: str, **fields: Any) -> Callable[[Example], Case]:
    """Make a `Case` of the decorated example. `buggy` and `fixed` are versions of `library`."""
    return lambda example: Case(example, Release(library, buggy), Release(library, fixed), **fields)


def load_case(path: str) -> Case:
    module, _, name = path.partition(":")
    found: Case = getattr(import_module(module), name)
    return found
