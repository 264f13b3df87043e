"""Rows of a softmax whose results are wrong by over 1e-5 if a kernel adds them up in float32."""

import numpy as np
from numpy.typing import NDArray

Row = NDArray[np.float64]


def small_terms_last() -> Row:
    """Each thread's sum starts at 1 or more, and exp(-17) is too small to change such a float."""
    row = np.full(2**18, -17.0)
    row[:128] = 0
    return row


def slowly_rising() -> Row:
    """The maximum rises at each step, by so little that the factor for the sum is 1 in float32."""
    return np.linspace(0, 0.9 * 2.0**-14, 2**20, dtype=np.float64)


def cancelling_terms() -> tuple[Row, Row]:
    """Return y and dy, of which two products cancel, and in float32 would swallow the others."""
    dy = np.full(256, 2.0)
    dy[:2] = 2.0**30, -(2.0**30)
    return np.full(256, 2.0**-9), dy
