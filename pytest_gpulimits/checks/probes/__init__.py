"""The probes of `gpu_check.limits`. Each takes a `Check`, and yields a `Trial` for what it tries.

A probe that does not apply to the example, such as `tables` with no integer argument, yields none.
"""

from collections.abc import Callable, Iterator

from ..learning.subject import Check
from ..trials import Trial
from . import alignment, axes, bounds, empty, stream, strides, tables

NAME2PROBE: dict[str, Callable[[Check], Iterator[Trial]]] = {
    "axes": axes.probe,
    "strides": strides.probe,
    "tables": tables.probe,
    "bounds": bounds.probe,
    "alignment": alignment.probe,
    "stream": stream.probe,
    "empty": empty.probe,
}
