"""A stand-in for `torch.compile` that compiles nothing."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def eager_compile(on_call: Callable[[], None], /, model: Any = None, **_: object) -> Any:
    """Return `model` to run as it is. If it is a function, each call first calls `on_call`."""
    if model is None:
        return functools.partial(eager_compile, on_call)
    if not inspect.isroutine(model):
        return model

    @functools.wraps(model)
    def run(*args: Any, **kwargs: Any) -> Any:
        on_call()
        return model(*args, **kwargs)

    return run
