"""The bundled CUDA/HIP kernels. Each operator is a .cu source and a wrapper of the same name."""

from .axpby import axpby
from .rot import rot
from .scatter import scatter
from .softmax import softmax_backward, softmax_forward
from .spmv_coo import spmv_coo
from .spmv_coo_aos import spmv_coo_aos
from .spmv_ell import spmv_ell

__all__ = [
    "axpby",
    "rot",
    "scatter",
    "softmax_backward",
    "softmax_forward",
    "spmv_coo",
    "spmv_coo_aos",
    "spmv_ell",
]
