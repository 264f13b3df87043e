"""Name a failure's cause in words, from the differences that its smallest call has left."""

from collections.abc import Sequence

from ..call.axis_sets import listed
from ..run.variation import Variation
from . import changes
from .changes import Change

IN_PLACE = "any call in which it makes no copy"

# A kind that is not listed, such as a size past a limit, is named by its trial.
_KIND2WORDS = {
    changes.STRIDED: "{} with gaps",
    changes.TRANSPOSED: "{} with its axes in another order",
    changes.BROADCAST: "{} with a stride of 0",
    changes.REVERSED: "{} with a negative stride",
    changes.MISALIGNED: "{} at an address that is not aligned",
    changes.FROZEN: "no gradient for {}",
    changes.DTYPE: "arguments in {}",
    changes.NO_GRAD: "any call under no_grad",
    changes.AUTOCAST: "any call under autocast",
    changes.GRAPH: "a replay from a graph",
    changes.CONFIGURATION: "one of the autotune configurations",
    changes.AUTOTUNING: "a call in which an autotuner chooses",
    changes.UPSTREAM["stepped"]: "a gradient of the result that has gaps",
    changes.UPSTREAM["transposed"]: "a gradient of the result that is transposed",
    changes.UPSTREAM["broadcast"]: "a gradient of the result that has strides of 0",
}


def of_changes(found: Sequence[Change], variation: Variation) -> str | None:
    """Return a phrase such as "any transposed weight". None if the trial's own words are better."""
    if variation.trait:
        return variation.trait.words
    kind2subjects: dict[str, list[str]] = {}
    for kind, subject in found:
        kind2subjects.setdefault(kind, []).append(subject)
    is_resized = bool(kind2subjects.pop(changes.LENGTH, None))
    if not kind2subjects or not kind2subjects.keys() <= _KIND2WORDS.keys():
        return None
    name2axes = {each.name: len(each.shape) for each in variation.arguments}
    if [each.kind for each in found] == [changes.TRANSPOSED] and name2axes[found[0].subject] == 2:
        return f"any transposed {found[0].subject}"
    words = listed(_KIND2WORDS[kind].format(listed(each)) for kind, each in kind2subjects.items())
    return f"{words}, at a ragged size" if is_resized else words
