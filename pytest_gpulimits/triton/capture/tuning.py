"""Choose each Triton autotuner's configuration without timing, which would compile them all."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal
from unittest import mock

import triton

_USUAL_WARPS = 4  # Triton's default. With fewer, each thread's code is longer to compile.


@dataclass
class Tuning:
    """What the autotuners did in one call of an op.

    Attributes:
        most: The most configurations that one of them has to be tried in.
        chosen: Each kernel's name and configuration, as text.
    """

    most: int = 0
    chosen: list[str] = field(default_factory=list)


@contextmanager
def steering(choice: int | Literal["afresh"] = 0) -> Iterator[Tuning]:
    """Within the block, each autotuner takes that one of `to_try`, counted in a circle.

    With "afresh" it times the first, as it times each configuration for a new key. Either way its
    cache is neither read nor written, so a check gives the same verdict on a busy GPU.
    """
    tuning, run = Tuning(), triton.runtime.Autotuner.run

    def steered(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if len(tuner.configs) < 2:
            return run(tuner, *args, **kwargs)

        def launch(candidate: Any) -> Any:
            text = f"{tuner.base_fn.__name__} with {candidate}"
            tuning.chosen.append(text)
            try:
                with mock.patch.dict(vars(tuner), _attributes(candidate, choice == "afresh")):
                    compiled = run(tuner, *args, **kwargs)
            except _passed_over():
                tuning.chosen.pop()
                raise
            tuner.best_config = candidate  # Wrappers read it after a launch.
            return compiled

        with mock.patch.dict(vars(tuner), nargs=dict(zip(tuner.arg_names, args, strict=False))):
            candidates = sorted(tuner.prune_configs(dict(kwargs)), key=_cost)
        tried = to_try(candidates)
        tuning.most = max(tuning.most, len(tried))
        wanted = tried[0 if choice == "afresh" else choice % len(tried)]
        return _first_that_runs(launch, [wanted, *(e for e in candidates if e is not wanted)])

    with mock.patch.object(triton.runtime.Autotuner, "run", steered):
        yield tuning


def to_try(configurations: Sequence[Any]) -> list[Any]:
    """Return one for each tile with each number of warps, and for each value of the other options.

    The tile decides what a program computes, and the warps how its threads share that. Options such
    as `num_stages` only change when it loads, so they take turns.
    """
    key2group: dict[str, list[Any]] = {}
    for each in configurations:
        key2group.setdefault(repr([each.kwargs, each.num_warps]), []).append(each)
    chosen = [group[number % len(group)] for number, group in enumerate(key2group.values())]
    seen = {repr(item) for each in chosen for item in each.all_kwargs().items()}
    for each in configurations:
        if unseen := {repr(item) for item in each.all_kwargs().items()} - seen:
            chosen.append(each)
            seen |= unseen
    return chosen


def _sizes(configuration: Any) -> dict[str, int]:
    """Return its integers, which are mostly a tile's lengths."""
    return {name: each for name, each in configuration.kwargs.items() if type(each) is int}


def _cost(configuration: Any) -> tuple[int, float, int]:
    """The smallest tile is the quickest to compile, and the likeliest to fit."""
    tile = math.prod(max(1, each) for each in _sizes(configuration).values())
    return tile, abs(math.log2(configuration.num_warps / _USUAL_WARPS)), configuration.num_stages


def _passed_over() -> tuple[type[Exception], ...]:
    """Return the errors after which Triton's autotuner goes on with the next configuration."""
    asserted = triton.compiler.errors.CompileTimeAssertionFailure
    return triton.OutOfResources, triton.runtime.errors.PTXASError, asserted


def _first_that_runs(launch: Callable[[Any], Any], candidates: Sequence[Any]) -> Any:
    """Launch each in turn, but none that is larger than one that has lacked shared memory."""
    too_large: list[Any] = []
    errors = []
    for candidate in candidates:
        if any(_is_no_smaller(candidate, each) for each in too_large):
            continue
        try:
            return launch(candidate)
        except _passed_over() as error:
            errors.append(error.with_traceback(None))  # Its frames hold the op's tensors.
            if getattr(error, "name", "") == "shared memory":
                too_large.append(candidate)
    raise errors.pop()


def _is_no_smaller(configuration: Any, other: Any) -> bool:
    """Whether it has the other's settings, with no smaller tile and no fewer stages."""
    own, theirs = configuration.all_kwargs(), other.all_kwargs()
    ordered = {"num_stages", *(name for name, size in _sizes(other).items() if size > 1)}
    return own.keys() == theirs.keys() and all(
        own[name] >= theirs[name] if name in ordered else own[name] == theirs[name] for name in own
    )


def _attributes(candidate: Any, is_timed: bool) -> dict[str, Any]:
    """Return the attributes with which an autotuner takes that configuration."""
    if not is_timed:
        return {"configs": [candidate]}
    both = [candidate, candidate]  # A lone configuration is not timed.
    return {
        "prune_configs": lambda _: both,
        "do_bench": _twice,
        "cache": {},
        "cache_results": False,
    }


def _twice(launch: Callable[[], object], quantiles: object) -> list[float]:
    """Stand in for the benchmark, which makes the launch again and again."""
    launch()
    launch()
    return [0, 0, 0]
