"""The probes of `gpu_check.limits`.

A probe is a generator. It takes a `Subject`, and yields a `Variation` for each call that it wants
made. It judges nothing: the engine sends back an `Observation`, from which the probe may choose its
next call. One that does not apply, such as `tables` with no integer argument, yields nothing.

To add one, write a module like alignment.py, and list it here and in docs/checks.md.
"""

from collections.abc import Callable

from ..learning.subject import Subject
from ..steps import Steps
from . import (
    alignment,
    axes,
    bounds,
    configs,
    empty,
    gradient,
    modes,
    offsets,
    races,
    shapes,
    stream,
    strides,
    tables,
    values,
)

NAME2PROBE: dict[str, Callable[[Subject], Steps[None]]] = {
    "races": races.probe,
    "shapes": shapes.probe,
    "offsets": offsets.probe,
    "gradient": gradient.probe,
    "values": values.probe,
    "configs": configs.probe,
    "modes": modes.probe,
    "axes": axes.probe,
    "strides": strides.probe,
    "tables": tables.probe,
    "bounds": bounds.probe,
    "alignment": alignment.probe,
    "stream": stream.probe,
    "empty": empty.probe,
}

# The others compare values, which a dry run does not compute.
IN_A_DRY_RUN = "races", "shapes", "offsets", "modes", "axes", "strides", "tables", "bounds"
