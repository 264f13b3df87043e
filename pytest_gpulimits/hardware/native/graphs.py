"""Capture the work on a stream into a CUDA or HIP graph, and replay it.

The frameworks have graphs of their own, but a capture that fails leaves torch's allocator and its
random generators in capture mode for the rest of the process. Here they are never told of it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_ulonglong, c_void_p

from .process import call_on

_RELAXED = 2  # The capture mode in which a pool may still allocate.


class CaptureError(RuntimeError):
    """The work cannot be captured or replayed."""


class Graph:
    """A context manager, which destroys the graph at its end."""

    def __init__(self, stream: int, ordinal: int) -> None:
        self._stream, self._ordinal = c_void_p(stream), ordinal
        self._graph, self._executable = c_void_p(), c_void_p()

    def __enter__(self) -> "Graph":
        return self

    def __exit__(self, *_: object) -> None:
        if self._executable:
            call_on(self._ordinal, "GraphExecDestroy", self._executable)
        if self._graph:
            call_on(self._ordinal, "GraphDestroy", self._graph)

    def _call(self, name: str, *args: object) -> None:
        if error := call_on(self._ordinal, name, *args):
            raise CaptureError(f"the call cannot be captured into a graph: {error}")

    @contextmanager
    def capturing(self) -> Iterator[None]:
        self._call("StreamBeginCapture_v2", self._stream, _RELAXED)
        try:
            yield
        except BaseException:
            call_on(self._ordinal, "StreamEndCapture", self._stream, byref(self._graph))
            raise
        self._call("StreamEndCapture", self._stream, byref(self._graph))
        self._call(
            "GraphInstantiateWithFlags", byref(self._executable), self._graph, c_ulonglong(0)
        )

    def launch(self) -> None:
        self._call("GraphLaunch", self._executable, self._stream)
