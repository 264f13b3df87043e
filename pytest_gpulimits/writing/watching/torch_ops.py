"""Watch torch's kinds of op: modules, `autograd.Function`s and the operators of `torch.ops`."""

import functools
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from ...frameworks.torch_eager import eager_compile
from ..calls import Construction, plain_attributes
from ..records import OpName
from .catalog import CatalogOp, OnCall


class _Operator(CatalogOp):
    """An operator of `torch.ops`, which is there once the module `home` has been imported."""

    def __init__(self, home: str, expression: str) -> None:
        super().__init__(is_native=True)
        self._name = OpName(f"{home}:{expression}", expression, (home, ""), is_exported=True)

    @property
    def name(self) -> OpName:
        return self._name


class TorchOps:
    """The patches to torch, and to the watched packages' subclasses of its classes.

    Attributes:
        _on_kernel: Is called when the library's own compiled code runs.
        _namespace2home: The module that registered each namespace of `torch.ops`. None for torch.
        _operators: How many operators there were when that was last brought up to date.
    """

    def __init__(self, on_call: OnCall, on_kernel: Callable[[], None], patches: ExitStack) -> None:
        self._on_call, self._on_kernel, self._patches = on_call, on_kernel, patches
        self._module2construction: weakref.WeakKeyDictionary[Any, Construction] = (
            weakref.WeakKeyDictionary()
        )
        self._namespace2home: dict[str, str | None] = {}
        self._operators = 0

    def _patch(self, owner: object, name: str, value: object) -> None:
        self._patches.enter_context(mock.patch.object(owner, name, value))

    def start(self) -> None:
        """Patch torch, which has just been imported."""
        torch = sys.modules["torch"]
        self.note_operators(None)
        # What `torch.compile` would generate counts as the library's own kernels.
        self._patch(torch, "compile", functools.partial(eager_compile, self._on_kernel))
        for kind in torch._ops.OpOverloadPacket, torch._ops.OpOverload:
            self._patch(kind, "__call__", self._operator_call(kind.__call__))
        for kind in vars(torch.nn).values():  # An op may be given one of these, such as a Linear.
            if isinstance(kind, type) and torch.nn.Module in kind.__mro__[1:]:
                self._note_constructions(kind)

    def note_operators(self, home: str | None) -> None:
        """Note that the module `home` has registered any new namespaces of operators."""
        if torch := sys.modules.get("torch"):
            names = torch._C._dispatch_get_all_op_names()
            if len(names) != self._operators:
                self._operators = len(names)
                for name in names:
                    self._namespace2home.setdefault(name.partition("::")[0], home)

    def _operator_call(self, usual: Callable[..., Any]) -> Callable[..., Any]:
        def call(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            name = getattr(operator, "overloadpacket", operator)._qualified_op_name
            if not (home := self._namespace2home.get(name.partition("::")[0])):
                return usual(operator, *args, **kwargs)
            op = _Operator(home, f"torch.ops.{name.replace('::', '.')}")
            make = functools.partial(usual, operator, *args, **kwargs)
            return self._on_call(op, operator, make, args, kwargs)

        return call

    def wrap_class(self, kind: type) -> CatalogOp | None:
        """Watch a module or an `autograd.Function`, and return its op. None for another class."""
        torch = sys.modules.get("torch")
        if torch and issubclass(kind, torch.autograd.Function):
            return self._wrap_function(kind)
        if torch and issubclass(kind, torch.nn.Module):
            return self._wrap_module(kind)
        return None

    def _wrap_function(self, kind: Any) -> CatalogOp:
        op, usual = CatalogOp(".apply", is_class=True), kind.apply
        if not hasattr(usual, "__func__"):  # Its own static method, which calls other ops.
            return op

        def apply(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            make = functools.partial(usual.__func__, cls, *args, **kwargs)
            return self._on_call(op, usual, make, args, kwargs) if cls is kind else make()

        self._patch(kind, "apply", classmethod(apply))
        return op

    def _note_constructions(self, kind: Any) -> None:
        usual_init = kind.__init__

        @functools.wraps(usual_init)
        def init(module: Any, /, *args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            usual_init(module, *args, **kwargs)
            if type(module) is kind and isinstance(module, Hashable):
                made = Construction(args, kwargs, plain_attributes(module))
                self._module2construction[module] = made

        self._patch(kind, "__init__", init)

    def _wrap_module(self, kind: Any) -> CatalogOp:
        op, usual_call = CatalogOp(is_class=True), kind.__call__

        def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            make = functools.partial(usual_call, module, *args, **kwargs)
            return self._on_call(op, module, make, args, kwargs) if type(module) is kind else make()

        self._note_constructions(kind)
        self._patch(kind, "__call__", call)
        return op

    def construction_of(self, module: Any) -> Construction | None:
        return self._module2construction.get(module) if isinstance(module, Hashable) else None


@contextmanager
def without_backward(is_inside_op: Callable[[], bool]) -> Iterator[None]:
    """Within the block, a test's backward pass gives gradients of zero, and runs no kernel.

    Those kernels take the longest to compile, and a check makes its own backward pass. The test
    goes on, as it may have more ops to call.
    """
    torch = sys.modules["torch"]
    usual = torch.autograd._engine_run_backward

    def run_backward(outputs: Any, *args: Any, **kwargs: Any) -> Any:
        if is_inside_op():
            return usual(outputs, *args, **kwargs)
        inputs = args[3]
        if not kwargs["accumulate_grad"]:
            return tuple(torch.zeros_like(each) for each in inputs)
        for leaf in inputs or _leaves(outputs):
            if leaf.grad is None:
                leaf.grad = torch.zeros_like(leaf)
        return ()

    with mock.patch.object(torch.autograd, "_engine_run_backward", run_backward):
        yield


def _leaves(outputs: Any) -> Iterator[Any]:
    """Yield the tensors that a backward pass from these would give a gradient."""
    waiting, seen = [each.grad_fn for each in outputs], set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [child for child, _ in node.next_functions]
            if type(node).__name__ == "AccumulateGrad":
                yield node.variable
