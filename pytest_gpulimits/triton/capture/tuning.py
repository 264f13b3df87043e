"""Make Triton's autotuners take a given configuration, or choose one again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal
from unittest import mock

import triton


@dataclass
class Tuning:
    """What the autotuners did in one call of an op.

    Attributes:
        most: The most configurations that one of them had to choose from.
        chosen: Each kernel's name and configuration, as text.
    """

    most: int = 0
    chosen: list[str] = field(default_factory=list)


@contextmanager
def steering(choice: int | Literal["afresh"]) -> Iterator[Tuning]:
    """Within the block, each autotuner takes that one of its configurations, counted in a circle.

    With "afresh" it times its last choice again, as it does for each new key. Either way it keeps
    the choices that it had.
    """
    tuning, run = Tuning(), triton.runtime.Autotuner.run

    def steered(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if len(tuner.configs) < 2:
            return run(tuner, *args, **kwargs)
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        candidates = list(tuner.prune_configs(dict(kwargs)))
        tuning.most = max(tuning.most, len(candidates))
        usual = getattr(tuner, "best_config", None)
        usual = usual if usual in candidates else candidates[0]

        def launch(candidate: Any, **attributes: Any) -> Any:
            with mock.patch.dict(vars(tuner), attributes):
                compiled = run(tuner, *args, **kwargs)
            if (text := f"{tuner.base_fn.__name__} with {candidate}") not in tuning.chosen:
                tuning.chosen.append(text)
            return compiled

        if choice == "afresh":
            forgotten: dict[str, Any] = {"cache": {}, "cache_results": False}
            both = [usual, usual]  # A lone configuration is not timed.
            return launch(usual, prune_configs=lambda _: both, do_bench=_twice, **forgotten)
        # The autotuner, too, passes over one that does not compile or does not fit the GPU.
        with suppress(triton.TritonError):
            candidate = candidates[choice % len(candidates)]
            return launch(candidate, configs=[candidate])
        return launch(usual, configs=[usual])

    with mock.patch.object(triton.runtime.Autotuner, "run", steered):
        yield tuning


def _twice(launch: Callable[[], object], quantiles: object) -> list[float]:
    """Stand in for the benchmark, which makes the launch again and again."""
    launch()
    launch()
    return [0, 0, 0]
