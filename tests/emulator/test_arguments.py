"""How arguments reach a kernel, and which are refused."""

import numpy as np
import pytest

from .running import run

ECHO = """
template <class T> __global__ void echo(T value, T* out) { *out = value; }
__global__ void address(const char* pointer, size_t* out) { *out = (size_t)pointer; }
"""


def test_scalars_of_mixed_sizes_arrive_whole(any_device):
    source = """
    __global__ void k(bool a, double b, short c, long long d, float e, int f, double* out) {
      *out++ = a, *out++ = b, *out++ = c, *out++ = d, *out++ = e, *out++ = f;
    }"""
    out = np.zeros(6)
    args = True, 0.1, np.int16(-3), -(2**40), np.float32(1.5), 2**32 + 7
    run(any_device, source, 1, 1, *args, out)
    assert out.tolist() == [1, 0.1, -3, -(2**40), 1.5, 7]


def test_a_struct_is_passed_by_value(device):
    pair = np.array([(3, 4)], "i4, i4")
    out = np.zeros_like(pair)
    device.kernel(ECHO, "echo<int2>")(1, 1, (pair, out))
    assert out.tolist() == [(3, 4)]


def test_a_pointer_is_an_array_an_address_or_none(device):
    x, out = np.zeros(8, np.int8), np.ones(1, np.uintp)
    for given, address in ((x[3:], x.ctypes.data + 3), (64, 64), (np.uint64(8), 8), (None, 0)):
        device.kernel(ECHO, "address")(1, 1, (given, out))
        assert out[0] == address


def test_a_torch_tensor_is_a_pointer(device):
    torch = pytest.importorskip("torch")
    x = torch.zeros(3)
    device.kernel(ECHO, "echo<float>")(1, 1, (np.float32(2), x[1:]))
    assert x.tolist() == [0, 2, 0]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("echo<float>", 1.0, "is a float of 4 bytes, and got float, which a GPU would misread"),
        ("echo<float>", np.int32(1), "is a float of 4 bytes, and got int32"),
        ("echo<long long>", np.int32(1), "is an integer of 8 bytes, and got int32"),
        ("echo<long long>", 1.0, "is an integer of 8 bytes, and got float"),
        ("echo<long long>", np.ones(1, np.int64), "is an integer of 8 bytes, and got ndarray"),
        ("echo<long long>", None, "is an integer of 8 bytes, and got NoneType"),
        ("echo<int2>", np.float32(1), "is a struct of 8 bytes, and got float32"),
        ("address", [1, 2], "is a pointer, and got list"),
        ("address", np.int32(8), "is a pointer, and got int32"),
        ("address", True, "is a pointer, and got bool"),
    ],
)
def test_what_a_gpu_would_misread_is_refused(device, name, value, message):
    with pytest.raises(TypeError, match=f"argument 1 of {name} {message}"):
        device.kernel(ECHO, name)(1, 1, (value, np.zeros(1)))


def test_an_integer_past_int64_is_refused(device):
    with pytest.raises(ValueError, match="does not fit an int64"):
        device.kernel(ECHO, "echo<long long>")(1, 1, (2**63, np.zeros(1)))


@pytest.mark.parametrize("count", [0, 1, 3])
def test_the_number_of_arguments_must_match(device, count):
    with pytest.raises(TypeError, match=f"address takes 2 arguments, and got {count}"):
        device.kernel(ECHO, "address")(1, 1, [np.zeros(1)] * count)
