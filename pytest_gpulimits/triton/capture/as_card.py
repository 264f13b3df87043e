"""--gpu-as: Triton describes another card, and refuses a kernel that would not run on that one."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial, wraps
from typing import Any

import triton

from ...exceptions import UnsupportedError, advise, caller, is_explained
from ...frameworks.other_card import Overlay, Patch, answering
from ...hardware.specs.profiles import ARCHS
from ...hardware.specs.records import DeviceInfo
from ..analyses.resources import CompileFailure, Shortage, shortage
from . import compat
from .compiling import KernelBuild

__tracebackhide__ = is_explained


def triton_patches(card: DeviceInfo) -> Iterator[Patch]:
    """Yield the patches. Raise UnsupportedError if this Triton cannot be read."""
    try:
        driver, tuner = triton.backends.backends[card.vendor].driver, triton.runtime.Autotuner
        target = compat.target_of(card)
        yield driver, "get_current_target", answering(driver.get_current_target, lambda _: target)
        yield driver, "utils", _utils_property(card)
        yield triton.compiler, "compile", _checked(triton.compiler.compile, card)
        yield tuner, "check_disk_cache", _always_benchmark
    except (AttributeError, ImportError, KeyError) as error:
        raise compat.unreadable(error) from None


def _utils_property(card: DeviceInfo) -> property:
    """Return a stand-in for a driver's `utils`. Making a driver here would start the GPU."""
    figures: dict[str, object] = {
        "max_shared_mem": ARCHS[card.arch].shared_bytes,
        "multiprocessor_count": card.multiprocessors,
    }
    if card.vendor == "amd":
        figures["arch"] = card.arch

    def read(driver: Any) -> Overlay:
        utils = vars(driver)["utils"]
        query = answering(utils.get_device_properties, lambda real: real | figures)
        return Overlay(utils, {"get_device_properties": query})

    return property(read, lambda driver, utils: vars(driver).update(utils=utils))


def _always_benchmark(tuner: Any, key: object, configs: object, benchmark: Any) -> bool:
    """Keep an autotuner off its disk cache, whose choices are those for the real GPU."""
    benchmark()
    return False


def _checked(compile_: Callable[..., Any], card: DeviceInfo) -> Callable[..., Any]:
    """Return Triton's `compile`, made to compile each kernel for the card as well."""

    @wraps(compile_)
    def replacement(src: Any, target: Any = None, options: Any = None, **kwargs: Any) -> Any:
        compiled = compile_(src, target=target, options=options, **kwargs)
        real = compiled.metadata.target
        if not hasattr(src, "fn") or real == compat.target_of(card):
            return compiled  # It was given as IR, or Triton's own checks are the card's.
        try:
            needs = KernelBuild(src, _own_options(options or {}, real), real).needs(card)
        except UnsupportedError as error:
            advise(f"--gpu-as does not know whether a kernel fits the card: {error}", *caller())
            return compiled
        if lack := shortage(needs, card):
            # As on that card, the error comes when the kernel is loaded, and not in a warm-up.
            compiled._init_handles = partial(_refuse, lack)
        elif needs.failure:
            raise _as_triton_raises(needs.failure, src.fn.__name__, card)
        return compiled

    return replacement


def _own_options(options: Mapping[str, Any], target: Any) -> dict[str, Any]:
    """Return the options less the real GPU's defaults, such as its arch and its float8 types."""
    defaults = vars(compat.backend_for(target).parse_options({}))
    return {name: value for name, value in options.items() if defaults.get(name) != value}


def _refuse(lack: Shortage) -> None:
    raise triton.OutOfResources(*lack)


def _as_triton_raises(failure: CompileFailure, name: str, card: DeviceInfo) -> Exception:
    """Return an error of the class that Triton raised, since an autotuner passes over some."""
    text = f"{name} does not compile for {card.label}: {failure.text}"
    error: Exception = RuntimeError(text)
    if kind := getattr(triton.compiler.errors, failure.kind, None):
        error = kind(text, None)
    elif failure.kind == "PTXASError":
        error = triton.runtime.errors.PTXASError(text)
    return error
