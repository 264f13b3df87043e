"""What the processes that run tests report. It is plain data, so it passes between machines."""

from typing import Any, NamedTuple

from .source import Import

# The variable that holds a written check's `SavedArrays`.
SAVED = "saved"


class OpName(NamedTuple):
    """An op of a watched package.

    id: where it is defined, as "module:name". For one of `torch.ops`, that is "module:", and then
        its expression.
    expression, source: how a check names it, and the import that this needs.
    is_exported: whether a package's `__init__.py` or an `__all__` has it.
    is_class: whether it is a torch module or an `autograd.Function`.
    """

    id: str
    expression: str
    source: Import
    is_exported: bool
    is_class: bool = False

    @property
    def module(self) -> str:
        return self.id.partition(":")[0]


class ExampleCall(NamedTuple):
    """A call of an op, written down.

    test: the id of the test that made it.
    options: what may choose its kernels, such as "x: float16" and "reduction='none'". Sorted.
    rank: the lower, the better an example it is.
    has_kernels: whether it launched kernels of the library's own, and not only a framework's.
    setup: the lines that build its arguments, from a `SavedArrays` in the variable `SAVED`.
    arguments: the code for what `gpu_check.limits` is given, for `source.from_plain`.
    context: a context manager that the call was made in, or "".
    data: its data file, in base64.
    elements: how many its arrays have in all.
    """

    op: OpName
    test: str
    options: tuple[str, ...]
    rank: tuple[int, ...]
    has_kernels: bool
    imports: tuple[Import, ...]
    setup: tuple[str, ...]
    arguments: tuple[Any, ...]
    context: str
    data: str
    elements: int

    @classmethod
    def from_json(cls, fields: list[Any]) -> "ExampleCall":
        op, *rest = _as_tuples(fields)
        return cls(OpName(*op), *rest)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
