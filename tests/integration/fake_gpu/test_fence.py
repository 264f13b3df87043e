"""--gpu-fence on a GPU, over stand-ins for CuPy, torch and the drivers of CUDA and HIP.

They show that we use their calls consistently. The real ones are in arrays/fence/test_real_gpu.py.
"""

import os
import subprocess
from pathlib import Path

import pytest

from .conftest import COMPILE

CUPY = """
import ctypes, os, resource
from types import SimpleNamespace as Namespace
from pytest_gpulimits.hardware.native import cupti

IS_HIP, HIP_MAJOR = "FAKE_HIP_DEVICES" in os.environ, int(os.environ.get("FAKE_HIP_MAJOR", 7))
cupti._candidates = lambda version: ["libcupti.so.13"] * ("WITH_CUPTI" in os.environ)
driver = ctypes.CDLL("libamdhip64.so.7" if IS_HIP else "libcuda.so.1")
driver.fakeMapped.restype = ctypes.c_size_t
stream = Namespace(ptr=0, is_capturing=lambda: False)
allocators = [lambda nbytes: None]

class ndarray:
    def __init__(self, nbytes, malloc, free):
        self.ptr = malloc(nbytes, 0)
        self.free = lambda at=self.ptr: free(at, 0)
    def __del__(self):
        getattr(self, "free", lambda: None)()

class OutOfMemoryError(MemoryError): pass

cuda = Namespace(
    PythonFunctionAllocator=lambda *calls: Namespace(malloc=lambda n: ndarray(n, *calls)),
    get_allocator=lambda: allocators[-1],
    set_allocator=allocators.append,
    get_current_stream=lambda: stream,
    memory=Namespace(OutOfMemoryError=OutOfMemoryError),
    runtime=Namespace(is_hip=IS_HIP),
    driver=Namespace(get_build_version=lambda: HIP_MAJOR * 10**7 if IS_HIP else 12040),
)

def empty(nbytes):
    return allocators[-1](nbytes)

def read(array, nbytes):
    driver.fakeRunFills(ctypes.c_void_p(stream.ptr), 0)
    return ctypes.string_at(array.ptr, nbytes)

def write(array, offset, blocks=(1,), faults=False):
    read(array, 0)
    kernel = ctypes.CFUNCTYPE(None)(lambda: ctypes.memset(array.ptr + offset, 0, 1))
    if "WITH_CUPTI" not in os.environ:
        return kernel()
    library = ctypes.CDLL("libcupti.so.13")
    ctypes.c_void_p.in_dll(library, "fakeKernel").value = ctypes.cast(kernel, ctypes.c_void_p).value
    ctypes.c_int.in_dll(library, "fakeLaunchResult").value = 700 if faults else 0
    for x in blocks:
        library.fakeLaunch(307, b"_Z5scaleIfEvPT_", (ctypes.c_uint * 6)(x, 1, 1, 32, 1, 1), 0)

def fault():
    if HIP_MAJOR == 6:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.abort()
    driver["hipFakeFault" if IS_HIP else "fakeFault"]()
"""
TORCH = """
import ctypes
from ctypes import CFUNCTYPE, c_int, c_size_t, c_void_p
from types import SimpleNamespace as Namespace

driver = ctypes.CDLL("libcuda.so.1")
current = c_void_p.in_dll(driver, "_ZN3c104cuda20CUDACachingAllocator9allocatorE")
OWN, PLUGGED = 1, 2
queued, hooks, own = [], {}, Namespace(count=0, is_started=False)

def only_own(result):
    def call(*args):
        if current.value != OWN:
            raise RuntimeError("CUDAPluggableAllocator does not yet support that.")
        return result()
    return call

def change(allocator):
    methods = ctypes.cast(current, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0]
    assert not CFUNCTYPE(ctypes.c_bool)(methods[9])(), "Can't swap an initialized allocator"
    current.value = PLUGGED

def custom(malloc, free):
    hooks["malloc"] = CFUNCTYPE(c_void_p, c_size_t, c_int, c_void_p)(malloc)
    hooks["free"] = CFUNCTYPE(None, c_void_p, c_size_t, c_int, c_void_p)(free)
    record = lambda at: hooks.update(record=CFUNCTYPE(None, c_void_p, c_void_p)(at))
    return Namespace(set_record_stream_fn=record, set_release_pool=lambda at: None)

def statistics():
    return {
        name: {"all": dict(current=0, peak=0, allocated=own.count, freed=0)}
        for name in ("allocation", "allocated_bytes", "reserved_bytes")
    }

class Tensor:
    def __init__(self, nbytes):
        while queued:
            queued.pop()()
        own.is_started, self.is_fenced = True, current.value == PLUGGED
        own.count += not self.is_fenced
        self.address = self.is_fenced and hooks["malloc"](nbytes, 0, None)
    def __del__(self):
        self.address and hooks["free"](self.address, 0, 0, None)
    def record_stream(self, stream):
        hooks["record"](self.address, stream)

class Graph:
    def capture_begin(self): only_own(list)()
    def capture_end(self): only_own(list)()

share = only_own(list)
_C = Namespace(
    __file__="libcuda.so.1",
    _cuda_customAllocator=custom,
    _cuda_changeCurrentAllocator=change,
    _cuda_getDevice=int,
    _get_cudnn_benchmark=bool,
    _cuda_memoryStats=only_own(statistics),
    _cuda_resetPeakMemoryStats=only_own(list),
    _cuda_emptyCache=only_own(list),
    _cuda_memorySnapshot=only_own(list),
)
backends = Namespace(cuda=Namespace(is_built=lambda: True))
cuda = Namespace(
    _lazy_call=queued.append,
    is_initialized=lambda: own.is_started,
    get_allocator_backend=lambda: "native",
    CUDAGraph=Graph,
    MemPool=type("MemPool", (), {"__init__": lambda self: None}),
)
"""


@pytest.fixture(scope="session")
def drivers(libraries, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fence")
    for name, *options in [("libcuda.so.1",), ("libamdhip64.so.7", "-DHIP")]:
        command = [*COMPILE, "-O1", f"-Wl,-soname,{name}", "-o", name]
        source = Path(__file__).with_name("fence.c")
        subprocess.run([*command, *options, source], cwd=directory, check=True)
    return directory


@pytest.fixture
def fenced(install, run, drivers, pytester, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(drivers), prepend=os.pathsep)
    pytester.makepyfile(cupy=CUPY)

    def fenced(source, *args, **settings):
        install(**settings)
        return run(f"import os, pytest\n{source}", "--gpu-fence", *args)

    return fenced


@pytest.mark.parametrize("vendor", ["cuda", "hip"])
def test_a_second_run_names_the_line_and_the_run_goes_on(fenced, vendor):
    source = """
def test_write():
    import cupy  # In mid-test.
    array = cupy.empty(100)
    cupy.write(array, 99)
    cupy.write(array, -3)
    del array

def test_fault():
    import cupy
    array = cupy.empty(100)
    cupy.fault()
    assert True

def test_sound():
    import cupy
    for cupy.stream.ptr in (0, 64, 0, 64):
        array = cupy.empty(100)
        assert cupy.read(array, 100) == b"\\xff" * 100
        cupy.write(array, 99)
        del array
"""
    result = fenced(source, **{f"{vendor}_devices": 1})
    result.assert_outcomes(failed=2, passed=1)
    result.stdout.fnmatch_lines(
        [
            "a write before the start of an allocation of 100 bytes, at byte offset -3",
            "a kernel made that write",
            "  launched under *test_it.py:7: cupy.write(array, -3)",
            "To run it alone: pytest --gpu-fence test_it.py::test_write",
            "the GPU faulted during this test's call: *(700)",
            "a kernel faulted",
            "  launched under *test_it.py:13: cupy.fault()",
            "  fenced 6 allocations in 3 of 3 tests",
        ]
    )


def test_where_a_fault_aborts_the_stack_gives_the_line(fenced):
    source = """
import cupy
def test_fault(): cupy.fault()
def test_next(): assert cupy.empty(8)
"""
    result = fenced(source, hip_devices=1, hip_major=6)
    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(["*SIGABRT*", "*test_it.py*line 4 in test_fault"])


def test_with_cupti_the_kernel_is_named(fenced, pytester, monkeypatch):
    monkeypatch.setenv("WITH_CUPTI", "1")
    pytester.makepyfile(
        ops="import cupy\ndef op(array):\n    cupy.write(array, 100)\n    cupy.write(array, 0)"
    )
    source = """
import cupy, ops
def test_write():
    array = cupy.empty(100)
    for offset in (0, 100, 1):
        cupy.write(array, offset)

def test_in_a_library():
    ops.op(cupy.empty(100))

def test_two_in_one_call():
    cupy.write(cupy.empty(100), 100, blocks=(1, 2))

def test_copy():
    cupy.write(array := cupy.empty(100), 0)
    cupy.ctypes.memset(array.ptr + 100, 0, 1)
    cupy.write(array, 0)

def test_fault():
    cupy.write(cupy.empty(100), 0, blocks=(3, 4), faults=True)
"""
    result = fenced(source, cuda_devices=1)
    result.assert_outcomes(failed=5)
    result.stdout.fnmatch_lines(
        [
            "a write past the end of an allocation of 100 bytes, at byte offset 100",
            "void scale<float>(float*) made that write with grid (1, 1, 1) and block (32, 1, 1)",
            "  launched at *test_it.py:7: cupy.write(array, offset)",
            "void scale<float>(float*) made that write with *",
            "  launched at *ops.py:3: cupy.write(array, 100)",
            "one of these kernels made that write:",
            "void scale<float>(float*) was launched with grid (1, 1, 1) *",
            "void scale<float>(float*) was launched with grid (2, 1, 1) *",
            "a copy, a fill or a graph made that write",
            "  launched under *test_it.py:17: cupy.ctypes.memset(*",
            "void scale<float>(float*) faulted with grid (3, 1, 1) *",
        ]
    )


def test_a_finding_that_does_not_recur_still_fails(fenced):
    source = """
import cupy
def test_once():
    if not os.path.exists("ran"):
        open("ran", "w").close()
        cupy.write(cupy.empty(5), 5)
"""
    result = fenced(source, cuda_devices=1)
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["a write past the end of *", "That did not happen again in *"])


def test_memory_is_bounded_measured_and_kept_for_graphs(fenced, pytester):
    source = """
import ctypes, cupy
MIB = 2**20

@pytest.mark.vram("4 MiB")
def test_small():
    arrays = [cupy.empty(8) for _ in range(300)]
    assert cupy.driver.fakeMapped() <= 16 * MIB  # A sixteenth of --gpu-memory.

def test_graph():
    cupy.stream.ptr = 64
    cupy.driver.fakeCapture(ctypes.c_void_p(64))
    address = cupy.empty(3 * MIB).ptr
    cupy.driver.fakeCapture(ctypes.c_void_p(-1))
    for n in range(9):
        assert cupy.empty(3 * MIB + n).ptr != address
    assert ctypes.string_at(address, 1) == b"\\xff"

def test_own_allocator():
    cupy.cuda.set_allocator(lambda nbytes: None)

def test_too_large():
    assert cupy.empty(100 * MIB) is None
"""
    options = "--gpu-memory=256MiB", "--junit-xml=run.xml"
    result = fenced(source, *options, cuda_devices=1, mappable=64 * 2**20)
    result.assert_outcomes(passed=4)
    result.stdout.fnmatch_lines(
        [
            "    1 fenced in part: it has so many small arrays * (test_it.py::test_small)",
            "    1 not fenced: it ran out of memory under the fence (test_it.py::test_too_large)",
            "    1 not fenced: it set CuPy's allocator (test_it.py::test_own_allocator)",
        ]
    )
    assert 'name="gpu_peak" value="2400"' in (pytester.path / "run.xml").read_text()


def test_a_pluggable_allocator_takes_turns_with_the_native_one(fenced, pytester):
    pytester.makepyfile(torch=TORCH)
    source = """
import torch
from torch import Tensor

early = Tensor(8)

def read(name, part): return torch._C._cuda_memoryStats(0)[name]["all"][part]

def test_statistics():
    assert early.is_fenced
    Tensor(5000)
    assert [read("allocated_bytes", part) for part in ("current", "peak")] == [512, 5632]
    torch._C._cuda_resetPeakMemoryStats(0)
    assert (read("allocated_bytes", "peak"), read("reserved_bytes", "current")) == (512, 5632)
    torch._C._cuda_emptyCache()
    assert read("reserved_bytes", "current") == 512

def test_record_stream():
    address = Tensor(9).address
    assert (tensor := Tensor(9)).address == address
    tensor.record_stream(64)
    del tensor
    assert Tensor(9).address != address

@pytest.mark.fence(False)
def test_out(): assert not Tensor(8).is_fenced

def test_graph():
    (graph := torch.cuda.CUDAGraph()).capture_begin()
    assert not Tensor(8).is_fenced
    graph.capture_end()
    assert Tensor(8).is_fenced

def test_snapshot(): torch._C._cuda_memorySnapshot()
def test_pool(): torch.kept = torch.cuda.MemPool()
def test_beside_a_pool(): del torch.kept
def test_after_those(): assert Tensor(8).is_fenced
def test_sharing(): torch.share()
"""
    result = fenced(source, cuda_devices=1)
    result.assert_outcomes(passed=9)
    result.stdout.fnmatch_lines(
        [
            "    1 fenced in part: what it allocates while it captures a graph *::test_graph)",
            "    1 not fenced: a torch.cuda.MemPool exists (test_it.py::test_beside_a_pool)",
            "    1 not fenced: it needs that, of torch's own allocator (test_it.py::test_sharing)",
            "    1 not fenced: it opts out (test_it.py::test_out)",
            "    1 not fenced: it uses one of torch's memory pools, *::test_pool)",
            "    1 not fenced: it uses torch's memory snapshots (test_it.py::test_snapshot)",
        ]
    )
