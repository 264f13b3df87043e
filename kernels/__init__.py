"""The bundled CUDA/HIP kernels. Each operator is a .cu source and a wrapper of the same name."""

from .axpby import axpby
from .ballot_groups import COLLECTIVES, ballot_groups
from .batched_unary_embeddings import (
    batched_unary_embeddings_backward,
    batched_unary_embeddings_forward,
)
from .jagged_softmax import jagged_softmax_backward, jagged_softmax_forward
from .permute_1d import permute_1d
from .rot import rot
from .scatter import scatter
from .softmax import softmax_backward, softmax_forward
from .spmv_coo import spmv_coo
from .spmv_coo_aos import spmv_coo_aos
from .spmv_ell import spmv_ell

__all__ = [
    "COLLECTIVES",
    "axpby",
    "ballot_groups",
    "batched_unary_embeddings_backward",
    "batched_unary_embeddings_forward",
    "jagged_softmax_backward",
    "jagged_softmax_forward",
    "permute_1d",
    "rot",
    "scatter",
    "softmax_backward",
    "softmax_forward",
    "spmv_coo",
    "spmv_coo_aos",
    "spmv_ell",
]
