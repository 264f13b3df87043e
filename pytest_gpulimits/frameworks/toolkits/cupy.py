"""CuPy's toolkit."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from ..protocol import Array
from . import numpy
from .numpy import Allocate, Measurement, Sizes

_DELAY = "long long start = clock64(); while (clock64() - start < cycles) {}"


class Toolkit(numpy.Toolkit):
    survives_fork = False
    has_streams = True
    prefix = "cupy"
    imports = "import cupy\nimport numpy"
    wait_source = "cupy.cuda.Device().synchronize()"
    empty_sources = ("cupy", "empty"), ("cupy", "empty_like")

    def view(self, flat: Array, shape: Sizes, strides: Sizes) -> Array:
        in_bytes = tuple(stride * flat.itemsize for stride in strides)
        return self.module.ndarray(shape, flat.dtype, flat.data, in_bytes)

    def on_device_of(self, array: Array) -> AbstractContextManager[object]:
        device: AbstractContextManager[object] = self.module.cuda.Device(array.device.id)
        return device

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        random = self.module.random
        try:
            usual = random.get_random_state()
        except ImportError:  # cuRAND is not installed, so no op draws from it.
            yield
            return
        random.set_random_state(random.RandomState(seed))
        try:
            yield
        finally:
            random.set_random_state(usual)

    def new_generator(self, value: object, seed: int) -> object | None:
        if not type(value).__module__.startswith("cupy.random"):
            return None
        random = self.module.random
        if isinstance(value, random.Generator):
            generator: object = random.default_rng(seed)
            return generator
        return type(value)(seed) if isinstance(value, random.RandomState) else None

    @contextmanager
    def measuring(self, found: Measurement) -> Iterator[None]:
        """CuPy's allocator is told only the bytes."""
        usual, pool = self.module.cuda.get_allocator(), self.module.get_default_memory_pool()
        before = pool.used_bytes()

        def allocate(nbytes: int) -> Any:
            pointer = usual(nbytes)
            found.arrays.add(((nbytes,), 0))
            found.peak = max(found.peak, pool.used_bytes() - before, nbytes)
            return pointer

        with self.module.cuda.using_allocator(allocate):
            yield

    @contextmanager
    def replacing_empty(self, allocate: Allocate) -> Iterator[None]:
        cuda = self.module.cuda
        usual = cuda.get_allocator()

        def replace(nbytes: int) -> Any:
            with cuda.using_allocator(usual):
                raw = allocate(nbytes, None) if nbytes else None
            return usual(nbytes) if raw is None else raw.data

        with cuda.using_allocator(replace):
            yield

    @contextmanager
    def side_stream(self) -> Iterator[None]:
        with _stream(self.module, self.framework.ordinal()):
            yield

    def graph_source(self, lines: Sequence[str]) -> tuple[list[str], str]:
        inside = ["stream.begin_capture()", *lines, "graph = stream.end_capture()"]
        start = "with cupy.cuda.Stream(non_blocking=True) as stream:"
        return [start, *(f"    {line}" for line in inside)], "graph.launch()"

    def busy_stream_source(self) -> list[str]:
        return [
            f"code = 'extern \"C\" __global__ void delay(long long cycles) {{ {_DELAY} }}'",
            "cupy.cuda.Stream(non_blocking=True).use()",
            "cupy.RawKernel(code, 'delay')((1,), (1,), (numpy.int64(10**9),))",
        ]


@cache
def _stream(cupy: Any, ordinal: int) -> Any:
    """One stream for each GPU, as the pool keeps the blocks of each stream apart."""
    return cupy.cuda.Stream(non_blocking=True)
