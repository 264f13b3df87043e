"""Keep torch from crashing on a call that cuDNN's attention has refused before.

torch puts an empty entry in its cache of cuDNN graphs, and then builds the graph. If cuDNN refuses
the shapes, the entry stays, and the next such call follows a null pointer. A check tries shapes
that an op may refuse, and repeats them, so here the first error is raised again with no call.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

_layout2error: dict[Hashable, str] = {}
_called: set[str] = set()  # The names of the attention operators so far.


def is_in_use() -> bool:
    """Whether `call` has seen torch choose cuDNN's attention."""
    return any("cudnn" in name for name in _called)


def call(operator: Any, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Call one of torch's operators, unless it is an attention that cuDNN is known to refuse."""
    if getattr(operator, "namespace", "") != "aten" or "attention" not in operator.__name__:
        return operator(*args, **options)
    _called.add(operator.__name__)
    # The keyword-only arguments, such as the scale, are no part of torch's key either.
    layout = operator, *map(_layout, args)
    if layout in _layout2error:
        raise RuntimeError(_layout2error[layout])
    try:
        return operator(*args, **options)
    except RuntimeError as error:
        # A graph that fails to execute has been built, and may work at other addresses.
        if "cuDNN Frontend error" in str(error) and "execute(" not in str(error):
            _layout2error[layout] = str(error)
        raise


def _layout(argument: Any) -> str:
    if not hasattr(argument, "stride"):
        return repr(argument)
    if argument.is_nested:  # It has no one shape.
        return repr([_layout(each) for each in argument.unbind()])
    return repr((argument.shape, argument.stride(), argument.dtype, argument.device))
