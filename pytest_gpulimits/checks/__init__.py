"""`gpu_check`: checks of a user's op, which compare it with itself and with any reference.

Probes ask for runs, engine.py makes them, and judge.py gives each its verdict. This module alone
turns those into a test's failure or skip. docs/architecture.md follows one call from end to end.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ..arrays.arguments import Shape
from ..arrays.compare.assertion import tolerance
from ..exceptions import ArgumentTypeError, did_you_mean, explains_fault, is_explained
from ..hardware.cores import own_cores
from ..launch import current
from ..launch.device import Device
from .call import axis_sets, samples
from .call.example import Call, Example
from .call.samples import Values
from .engine import Engine
from .findings import message
from .learning.subject import CheckSettings
from .presets import limits, overwrites, rows
from .presets.limits import ProbeChoice, Probes
from .run.journal import Journal
from .run.runner import Runner
from .run.variation import TIME_LIMIT
from .trials import LimitsResult, Trial

__tracebackhide__ = is_explained

_OPTIONS = "kwargs", "reference", "axes", "sizes", "only", "skip", "rtol", "atol"


class Checks:
    """The object behind the `gpu_check` fixture. With a torch dtype, the op gets torch tensors."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def limits(
        self,
        op: Callable[..., Any],
        *args: Any,
        kwargs: Mapping[str, Any] | None = None,
        reference: Callable[..., Any] | None = None,
        axes: Sequence[str] | None = None,
        sizes: Mapping[str, range | Sequence[int]] | None = None,
        only: Probes = None,
        skip: Probes = None,
        rtol: float | None = None,
        atol: float | None = None,
        **unknown: object,
    ) -> LimitsResult:
        """Fail if the op breaks at another size, layout or mode, given op(*args, **kwargs).

        If an argument, or a parameter of a module, requires a gradient, the backward pass is
        checked too. `reference` is a plain function of the same arguments, which the op must agree
        with. `axes` has a string for each array, as in ["b t _", "b t"]: axes of one name change
        together, and _ never does. `sizes` has the lengths that the op promises for some of those
        names. `only` and `skip` name probes, which docs/checks.md lists.
        """
        _check_callable(op)
        if reference is not None:
            _check_callable(reference, "reference")
        call = Call(op, args, _keywords(kwargs, unknown), reference)
        choice = ProbeChoice.read(only, skip, has_reference=reference is not None)
        preset = partial(limits.run, choice=choice)
        error_of = partial(
            message.of_limits, probes=choice.names, skipped=choice.skipped, guessed=axes is None
        )
        trials = self._check(
            call, preset, error_of, rtol, atol, axes=axes, sizes=sizes, can_be_dry=True
        )
        return LimitsResult(tuple(trials))

    def rows(
        self,
        op: Callable[..., Any],
        row_shape: Shape | Sequence[Shape],
        dtype: Any,
        *,
        values: Values | Sequence[Values] = None,
        rtol: float | None = None,
        atol: float | None = None,
    ) -> None:
        """Fail unless op(big)[rows] == op(big[rows]), just below and past 2^31 and 2^32.

        `op` treats the rows of its first axis independently, and returns an array or a tuple of
        them. For several inputs, give a list of row shapes and a list of dtypes. `values` is a
        `range`, or a function of a NumPy generator and a shape.
        """
        _check_callable(op)
        batch = samples.draw_batch(samples.read_inputs(self._device, row_shape, dtype, values))
        self._check(Call(op, batch, {}), rows.run, message.of_rows, rtol, atol, exact=True)

    def overwrites(self, op: Callable[[Any], object], shape: Shape, dtype: Any) -> None:
        """Fail if op(out) reads `out`, leaves some of it unwritten, or writes outside it."""
        _check_callable(op)
        call = overwrites.call_of(self._device, op, shape, dtype)
        self._check(call, overwrites.run, message.of_overwrites)

    def _check(
        self,
        call: Call,
        preset: Callable[[Engine, CheckSettings], None],
        error_of: Callable[..., Exception | None],
        rtol: float | None = None,
        atol: float | None = None,
        *,
        axes: Sequence[str] | None = None,
        sizes: object = None,
        exact: bool = False,
        can_be_dry: bool = False,
    ) -> list[Trial]:
        """Run a preset on the call, record its trials, and raise the error that they call for."""
        log, on_host = current.check_log(), self._device.emulated
        rtol = None if rtol is None else tolerance("rtol", rtol)
        atol = None if atol is None else tolerance("atol", atol)
        with log.unfenced(), call.on_its_gpu(on_host=on_host):
            example = Example(call, on_host=on_host)
            named = axis_sets.named(example.passed, axes, sizes)
            is_dry = can_be_dry and example.is_torch and bool(current.dry_runs)
            if is_dry:
                for argument in example.arguments:
                    argument.toolkit.write_source_for_gpu()
            journal = Journal.open(repr([each.shape for each in example.arguments]))
            engine = Engine(runner := Runner(self._device, example, journal))
            time_limit = current.timeout() or TIME_LIMIT
            settings = CheckSettings(
                rtol, atol, exact, named, on_host, is_dry, runner.room, time_limit
            )
            with example.toolkit.on_cores(own_cores()):
                preset(engine, settings)
            trials = engine.trials
            log.trials.extend(trials)
            # With its GPU lost the test cannot go on, so even a known finding ends it.
            known = () if runner.lost else log.known
            if error := error_of(trials, strict=log.strict, known=known):
                vars(error)["trials"] = tuple(trials)
                raise explains_fault(error) if runner.lost else error
        return trials


def _check_callable(op: object, name: str = "op") -> None:
    if not callable(op):
        raise ArgumentTypeError(
            f"{name} is a {type(op).__name__}; give a function of the arrays, such as "
            "lambda x: f(x, 1)"
        )


def _keywords(kwargs: object, unknown: Mapping[str, object]) -> Mapping[str, object]:
    """Check the op's keyword arguments. `unknown` has those that were given to `limits` itself."""
    for name in unknown:
        raise ArgumentTypeError(
            f"gpu_check.limits has no argument {name!r}{did_you_mean(name, _OPTIONS)}; if it is "
            f'the op\'s, give it as kwargs={{"{name}": ...}}'
        )
    kwargs = {} if kwargs is None else kwargs
    if not isinstance(kwargs, Mapping) or not all(isinstance(key, str) for key in kwargs):
        raise ArgumentTypeError(
            f'kwargs is a {type(kwargs).__name__}; give a dict with names as keys, as in {{"w": w}}'
        )
    return kwargs
