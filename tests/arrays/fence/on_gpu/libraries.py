"""Sound tests whose libraries may need cudaMalloc's alignment, at sizes that do not give it."""

import cupy
import cupy.testing
import numpy as np
import pytest
import torch

from pytest_gpulimits.frameworks.fencing import torch_peer_copies

torch_peer_copies.lacks_peer_access = lambda torch: True  # As on two GPUs without it.

# Its load is misaligned unless the array is aligned to 256 bytes.
SOURCE = """
extern "C" __global__ void first(float *x) {
    float4 values = *(float4 *)(x + ((unsigned long long)x % 256 ? 1 : 0));
    x[0] = values.x + values.y + values.z + values.w;
}
"""


def sparse_matrix():
    dense = np.random.default_rng(0).integers(0, 9, (37, 53)).astype("float32")
    return dense * (dense > 6)


def test_a_kernel_that_needs_alignment():
    x = cupy.ones(25, "float32")
    cupy.RawKernel(SOURCE, "first")((1,), (1,), (x,))
    assert x[0] == 4


def test_cusparse_in_cupy():
    from cupyx.scipy import sparse

    dense = sparse_matrix()
    matrix = sparse.coo_matrix(cupy.asarray(dense)).tocsc().tocsr()
    assert ((matrix @ cupy.ones(53, "float32")).get() == dense.sum(1)).all()
    assert ((matrix @ matrix.T).toarray().get() == dense @ dense.T).all()


def test_cusparse_in_torch():
    dense = torch.tensor(sparse_matrix())
    matrix = dense.cuda().to_sparse()
    assert torch.equal(torch.sparse.mm(matrix, matrix.t()).to_dense().cpu(), dense @ dense.T)
    assert torch.equal((matrix.to_sparse_csr() @ dense.cuda().T).cpu(), dense @ dense.T)


def test_cublas_lt():
    shapes = (5, 24), (40, 24), (40,)
    ones = [torch.ones(each, dtype=torch.float16, device="cuda") for each in shapes]
    assert (torch.nn.functional.linear(*ones) == 25).all()


@pytest.mark.parametrize("fenced", [True, pytest.param(False, marks=pytest.mark.fence(False))])
def test_copies_with_our_method(fenced):
    x = torch.arange(1000, device="cuda")
    assert torch.equal(x.clone(), x)
    assert not fenced or torch.empty(7, device="cuda").isnan().all()


def test_comparing_poison():
    x, y = torch.empty(9, device="cuda"), cupy.empty(9, "float32")
    for compare in (
        lambda: torch.testing.assert_close(x, x, equal_nan=True),
        lambda: torch.allclose(x, x, equal_nan=True),
        lambda: cupy.allclose(y, y, equal_nan=True),
        lambda: cupy.testing.assert_allclose(y, y),
    ):
        with pytest.raises(AssertionError, match="nothing has written 9 of the elements"):
            compare()
    assert torch.allclose(x.fill_(torch.nan), x, equal_nan=True)
