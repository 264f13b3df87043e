"""Compile a kernel for any card with Triton's own compiler, in a fork, and cache what it needs."""

import copy
import io
import json
import signal
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...exceptions import UnsupportedError
from ...hardware.native.forking import ForkResult, call_in_fork
from ...hardware.specs.records import DeviceInfo
from ...sources import Site
from ..analyses.resources import CompileFailure, Needs, shortage
from . import compat

_TIME_LIMIT = 300  # Seconds for one compilation.
_MOST_CHARACTERS = 600  # Of a compiler's message.


@dataclass(frozen=True)
class KernelBuild:
    """What Triton's compiler is given for one launch. It implements `Compilable`.

    - `source`: an `ASTSource`, which has the kernel, its arguments' types and their alignments.
    - `options`: the launch's own, such as `num_warps`. Each card has defaults for the rest.
    - `target`: the card for which the options were given.
    """

    source: Any
    options: Mapping[str, Any]
    target: Any

    @property
    def settings(self) -> dict[str, int]:
        options = compat.backend_for(self.target).parse_options(dict(self.options))
        names, constants = self.source.fn.arg_names, self.source.constants
        given = {names[path[0]]: getattr(each, "value", each) for path, each in constants.items()}
        given |= {"num_warps": options.num_warps, "num_stages": options.num_stages}
        return {name: value for name, value in given.items() if type(value) is int}

    @property
    def site(self) -> Site:
        """The kernel as a whole. Its first line is a decorator's, which would not name it."""
        code = self.source.fn.fn.__code__
        first = Site.in_python(code.co_name, code.co_filename, code.co_firstlineno)
        return first._replace(text=f"def {code.co_name}")

    def changed(self, name: str, value: int) -> "KernelBuild":
        source, options = copy.copy(self.source), dict(self.options)
        if name in source.fn.arg_names:
            source.constants = {**source.constants, (source.fn.arg_names.index(name),): value}
        if name in ("num_warps", "num_stages"):
            options[name] = value
        return replace(self, source=source, options=options)

    def needs(self, device: DeviceInfo, *, to_machine_code: bool = True) -> Needs:
        """Raise UnsupportedError if compiling gives no verdict, as when it takes too long."""
        threads = self.settings["num_warps"] * device.wave_size
        if shortage(Needs(threads=threads), device):
            return Needs(threads=threads)
        key = self.source.hash(), sorted(self.options.items()), to_machine_code
        compile_ = partial(self._compile_in_fork, device, to_machine_code)
        text = compat.cached("needs.json", self.source.fn, compat.target_of(device), key, compile_)
        *figures, failure = json.loads(text)
        return Needs(*figures)._replace(failure=failure and CompileFailure(*failure))

    def _compile_in_fork(self, device: DeviceInfo, to_machine_code: bool) -> str:
        compat.prepare_compiler(compat.target_of(device))
        ended = call_in_fork(partial(self._compile, device, to_machine_code), _TIME_LIMIT)
        return json.dumps(_needs_of(ended, self.source.fn.__name__))

    def _compile(self, device: DeviceInfo, to_machine_code: bool) -> dict[str, Any]:
        """In the fork: return the kernel's figures, and the error that ended its compilation."""
        sys.stdout = sys.stderr = io.StringIO()  # Triton prints the whole PTX if ptxas fails.
        answer: dict[str, Any] = {"figures": []}

        def goes_on(shared_bytes: int, tensor_columns: int, threads: int) -> bool:
            answer["figures"] = figures = shared_bytes, tensor_columns, threads
            return to_machine_code and not shortage(Needs(*figures), device)

        try:
            compat.compile_for(device, self.source, self.options, goes_on)
        except (AttributeError, ImportError, OSError, TypeError) as error:
            answer["obstacle"] = f"{type(error).__name__}: {error}"
        except Exception as error:
            answer["error"] = type(error).__name__, _innermost_message(error)
        return answer


def _innermost_message(error: BaseException) -> str:
    """Return an error's text. For one in a function that a kernel calls, its cause has that."""
    while error.__cause__:
        error = error.__cause__
    return str(error)


def _needs_of(ended: ForkResult, name: str) -> Needs:
    """Return what a fork has found. A crash is the compiler's verdict, as it would be on a GPU."""
    how = signal.Signals(-ended.status).name if ended.status < 0 else f"status {ended.status}"
    if how == "SIGALRM":
        raise UnsupportedError(f"Triton had not compiled {name} after {_TIME_LIMIT} s")
    if how == "SIGKILL":
        raise UnsupportedError(
            f"the process that compiled {name} was killed, as for lack of memory"
        )
    # MLIR and LLVM print their reasons, and raise an error that gives none.
    printed = [line for line in ended.output.splitlines() if _is_diagnostic(line)][:2]
    if ended.value is None:
        return Needs(failure=CompileFailure(how, _brief("Triton's compiler crashes", *printed)))
    if obstacle := ended.value.get("obstacle"):
        raise UnsupportedError(f"Triton's compiler could not be run on {name}: {obstacle}")
    needs = Needs(*ended.value["figures"])
    if error := ended.value.get("error"):
        return needs._replace(failure=CompileFailure(error[0], _brief(error[1], *printed)))
    return needs


def _is_diagnostic(line: str) -> bool:
    return any(word in line for word in ("error:", "ERROR:", "Assertion "))


def _brief(*parts: str) -> str:
    """Join the parts of a message, without ptxas's command line, whose files are gone."""
    texts = [each.partition("Repro command:")[0].strip()[:_MOST_CHARACTERS] for each in parts]
    return "\n".join(texts).replace("\n", "\n    ")
