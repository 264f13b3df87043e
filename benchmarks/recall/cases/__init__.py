"""The cases. docs/recall.md says how they were chosen."""

from ..case import Case
from . import held_out, known

CASES = [
    each for module in (known, held_out) for each in vars(module).values() if isinstance(each, Case)
]
