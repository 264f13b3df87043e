"""The source of the helpers that a reproducer may hold. It must run without this plugin."""

HOST = """
def host(array):
    return numpy.array(array.tolist() if hasattr(array, "tolist") else array)
"""

HAS_NAN = '''
def has_nan(array):
    """The maximum is NaN if any value is, and needs no second array of that size."""
    if str(getattr(array, "dtype", "")).endswith(("float16", "float32")) and 0 not in array.shape:
        array = array.max()
    is_nan = array != array
    return bool(is_nan.any() if hasattr(is_nan, "any") else is_nan)
'''

CHECK = '''
def check(got, expected, rtol, atol, share=0):
    """At most that share of the values may be wrong. An expected NaN allows any value."""
    assert got.shape == expected.shape or got.size == expected.size == 0, got.shape
    wrong = ~numpy.isclose(got, expected, rtol, atol) & ~numpy.isnan(expected)
    assert wrong.sum() <= share * wrong.size, f"{got[wrong][:4]} should be {expected[wrong][:4]}"
'''

CHECK_SLOPES = '''
def check_slopes(name, values, directions, step, weights, rtol, atol):
    """Along each direction, the gradient must agree with a central difference of the results."""
    gradient, slopes, differences, sizes = host(failing(values)[name]), [], [], []
    for direction in directions:
        up, down = failing(values + step * direction), failing(values - step * direction)
        rises = [(host(up[end]) - host(down[end])) * weights[end] for end in weights]
        differences.append(sum(each[numpy.isfinite(each)].sum() for each in rises) / (2 * step))
        slopes.append((gradient * direction).sum())
        sizes.append(numpy.linalg.norm(gradient * direction))
    rms = lambda each: numpy.sqrt(numpy.mean(numpy.square(each)))
    allowed = atol + rtol * max(rms(sizes), rms(differences))
    assert rms(numpy.subtract(slopes, differences)) <= allowed, (name, slopes, differences)
'''

# `full` is an expression for `size + 2 * gap` elements of `value`.
GUARDED = '''
zones = []

def guarded(like, size, value, gap=2**16):
    """Return a flat array between two zones of `value`, which the op must not read or write."""
    flat = {full}
    zones.extend([(flat[:gap], value), (flat[-gap:], value)])
    return flat[gap:-gap]
'''

CHECK_ZONES = """
for zone, value in zones:
    assert (zone == value if value == value else zone != zone).all(), "a write outside an array"
"""

# Zones are never freed, and an autotuner allocates a large array for each timing.
MOVING = """
        is_plain = "bool" not in str(made.dtype) and not getattr(made, "requires_grad", False)
        if is_plain and made.nbytes < 2**27:
            array = {view}"""

TRACING = """
        if torch.compiler.is_compiling() or type(made) is not torch.Tensor or made.is_meta:
            return made"""

# `tracing` may be `TRACING`, which passes over a tensor that has no memory. `moving` may be
# `MOVING`, which puts the array between guard zones.
POISONED = '''
def poisoned(owner, name):
    """Wrap a function that makes arrays, so that a value that is never written shows."""
    make = getattr(owner, name)
    def wrapper(*args, **kwargs):
        array = made = make(*args, **kwargs){tracing}{moving}
        poison = 127 if "int" in str(array.dtype) else numpy.nan
        {data}[...] = poison if "empty" in name else made
        return array
    return mock.patch.object(owner, name, wrapper)
'''

FENCE_IMPORTS = """\
import ctypes
import weakref
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
"""

# The two arrays of integers are a CUmemAllocationProp and a CUmemAccessDesc. An offset that has
# wrapped is off by at most twice its array's size.
FENCE = '''
def driver(name, *args, library=ctypes.CDLL("libcuda.so.1")):
    """Call CUDA's driver, and return its error code."""
    return getattr(library, name)(*(ctypes.c_uint64(e) if type(e) is int else e for e in args))

class Pages:
    """GPU memory that ends at an unmapped page, and has no other memory near it."""
    def __init__(self, nbytes, page=2**21):
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        size, gpu = -(-nbytes // page) * page, torch.cuda.current_device()
        on_gpu, writable = (ctypes.c_int * 8)(1, 0, 1, gpu), (ctypes.c_int * 3)(1, gpu, 3)
        base, handle, gap = ctypes.c_uint64(), ctypes.c_uint64(), max(4 * size, 2**28)
        error = driver("cuMemAddressReserve", ctypes.byref(base), size + 2 * gap, page, 0, 0)
        start = base.value + gap
        error = error or driver("cuMemCreate", ctypes.byref(handle), size, on_gpu, 0)
        error = error or driver("cuMemMap", start, size, 0, handle, 0)
        error = error or driver("cuMemSetAccess", start, size, writable, 1)
        error = error or driver("cuMemsetD8_v2", start, 255, size)  # NaN in each float.
        if error:
            raise MemoryError(f"cannot map {size} bytes: CUDA error {error}")
        undo = [("cuCtxSynchronize",), ("cuMemUnmap", start, size), ("cuMemRelease", handle)]
        undo.append(("cuMemAddressFree", base, size + 2 * gap))
        weakref.finalize(self, lambda: [driver(*each) for each in undo])
        data = (start + size - nbytes) // ALIGNMENT * ALIGNMENT, False
        self.__cuda_array_interface__ = dict(shape=(nbytes,), typestr="|u1", data=data, version=2)

def fenced(tensor):
    """Return a copy with the same strides, outside which an access faults."""
    if not (tensor.is_cuda and tensor.numel() and tensor.layout is torch.strided):
        return tensor
    shape, strides, offset = tensor.shape, tensor.stride(), tensor.storage_offset()
    size = offset + 1 + sum((length - 1) * stride for length, stride in zip(shape, strides))
    flat = torch.as_tensor(Pages(size * tensor.itemsize)).view(tensor.dtype)
    return flat.copy_(tensor.as_strided((size,), (1,), 0)).as_strided(shape, strides, offset)

class Fence(TorchDispatchMode):
    """Fences each new tensor. In torch's pool a stray access may land in another, and not show."""
    ignore_compile_internals = classmethod(lambda cls: True)
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        is_new = not any(each.alias_info for each in operator._schema.returns)
        return tree_map_only(torch.Tensor, fenced, result) if is_new else result
'''

NEW_MODULE = '''
def new_module(kind, /, **attributes):
    """Return a module with these attributes. Each call gives it its parameters and buffers."""
    module = kind.__new__(kind)
    torch.nn.Module.__init__(module)
    for name, value in attributes.items():
        setattr(module, name, value)
    return module
'''

NEW_OBJECT = '''
def new_object(kind, /, **attributes):
    """Return an object with these attributes, without calling its constructor."""
    new = object.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(new, name, value)
    return new
'''

ALIAS = '''
class Alias(torch.autograd.Function):
    """Gives the same memory as a tensor that is no leaf, so that it may be changed in place."""
    forward = staticmethod(lambda context, leaf: leaf.data)
    backward = staticmethod(lambda context, gradient: gradient)
'''

WITH_CONFIGURATIONS = '''
def with_configurations(*chosen, run=triton.runtime.Autotuner.run):
    """Give these autotuned kernels the configurations that they had in the check."""
    def steered(tuner, *args, **kwargs):
        name = tuner.base_fn.__name__
        configs = [each for each in tuner.configs if f"{name} with {each}" in chosen]
        with mock.patch.object(tuner, "configs", configs or tuner.configs):
            return run(tuner, *args, **kwargs)
    return mock.patch.object(triton.runtime.Autotuner, "run", steered)
'''

TUNING_AFRESH = '''
def steered(tuner, *args, run=triton.runtime.Autotuner.run, **kwargs):
    """Make each autotuner time its configurations again, as it does for a new key."""
    with mock.patch.dict(vars(tuner), cache={}, cache_results=False):
        return run(tuner, *args, **kwargs)
'''
