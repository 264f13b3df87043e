"""A small library of Triton ops, one of each kind that torch has. `take_rows` overflows."""

from .ops import Scale, ScaleFunction, double, take_rows

__all__ = ["Scale", "ScaleFunction", "double", "take_rows"]
