"""Decide whether a test is skipped or expected to fail, from its requirements and the machine."""

from typing import NamedTuple

from ...hardware.specs.matching import Facts
from ...hardware.specs.sizes import format_size
from ...ledger.shares import MemoryRequest
from ...machine.machine import Machine
from ...report.record import SkipKind
from .hardware_rules import HardwareRule
from .requirements import Requirements


class Skip(NamedTuple):
    """Why a test is skipped. `marker` names the requirement that was not met, if there is one."""

    kind: SkipKind
    reason: str
    marker: str | None = None


def find_skip(requirements: Requirements, machine: Machine, uses_device: bool) -> Skip | None:
    """Return the first that applies: a hardware rule, no real GPU, no device, too little memory."""
    for rule in requirements.rules:
        facts = _facts(requirements, machine)
        if rule.marker == "skip_hardware" and rule.query.matches(facts):
            return Skip("rule", _explain(rule, "matches", facts))
        if rule.marker == "only_hardware" and not rule.query.matches(facts):
            if facts.device is None and rule.query.needs_device:
                line = f"{rule.marker}({rule.query}): {machine.absence}"
                return Skip("no GPU", _with_reason(line, rule))
            return Skip("rule", _explain(rule, "does not match", facts))

    def by_marker(name: str, kind: SkipKind, line: str) -> Skip:
        return Skip(kind, _with_origin(line, requirements.marker2origin.get(name)), name)

    if (wanted := requirements.needs_real_gpu) > machine.gpu_count:
        gpus = "a real GPU" if wanted == 1 else f"{wanted} real GPUs"
        count = f"{machine.gpu_count} " if machine.gpu_count else ""
        found = machine.absence or f"found {count}{machine.device.label}"
        return by_marker("needs_real_gpu", "no GPU", f"needs {gpus}: {found}")
    if (uses_device or requirements.vram) and lacks_device(requirements, machine):
        size = (
            f" with {_format_need(_bytes(requirements.vram))}" if _bytes(requirements.vram) else ""
        )
        instead = "--gpu-emulate=ARCH runs CUDA C on the CPU, and --gpu-dry-run evaluates Triton"
        line = f"needs a GPU{size}: {machine.absence} ({instead})"
        return by_marker("vram", "no GPU", line)
    if shortfall := _vram_shortfall(requirements, machine):
        return by_marker("vram", "too small", shortfall)
    if shortfall := _host_shortfall(requirements, machine):
        return by_marker("host_memory", "too small", shortfall)
    return None


def expected_failures(
    requirements: Requirements, machine: Machine
) -> list[tuple[HardwareRule, str]]:
    """Return the xfail rules that apply here, nearest first, each with its reason."""
    facts = _facts(requirements, machine)
    return [
        (rule, _explain(rule, "matches", facts))
        for rule in requirements.rules
        if rule.marker == "xfail_hardware" and rule.query.matches(facts)
    ]


def doubts(requirements: Requirements, machine: Machine) -> list[str]:
    """Return a warning for each unknown hardware name, and each rule that cannot be decided."""
    return [
        _with_origin(f"{rule.marker}: {doubt}", rule.origin)
        for rule in requirements.rules
        for doubt in rule.query.doubts(_facts(requirements, machine))
    ]


def lacks_device(requirements: Requirements, machine: Machine) -> bool:
    """True if there is no GPU, and neither an option nor a marker asks for the emulator."""
    return machine.absence is not None and not requirements.emulate_without_gpu


def _facts(requirements: Requirements, machine: Machine) -> Facts:
    return machine.facts(with_device=not lacks_device(requirements, machine))


def _explain(rule: HardwareRule, verb: str, facts: Facts) -> str:
    return _with_reason(f"{rule.marker}({rule.query}) {verb} {rule.query.evidence(facts)}", rule)


def _with_reason(line: str, rule: HardwareRule) -> str:
    line = f"{line}: {' '.join(rule.reason.split())}" if rule.reason else line
    return _with_origin(line, rule.origin)


def _with_origin(line: str, origin: str | None) -> str:
    return f"{line} ({origin})" if origin else line


def _format_need(nbytes: int) -> str:
    return format_size(nbytes, round_up=True)


def _bytes(need: MemoryRequest | None) -> int:
    return need.nbytes or 0 if need else 0


def _vram_shortfall(requirements: Requirements, machine: Machine) -> str | None:
    vram = _bytes(requirements.vram)
    # A device that does not report its size is taken to be large enough.
    for ordinal in range(max(1, requirements.needs_real_gpu) if vram else 0):
        if (usable := machine.usable_memory(ordinal)) is not None and vram > usable:
            label = machine.devices[ordinal].label
            return f"needs {_format_need(vram)} of VRAM, {format_size(usable)} usable on {label}"
    return None


def _host_shortfall(requirements: Requirements, machine: Machine) -> str | None:
    vram, host, device = _bytes(requirements.vram), _bytes(requirements.host_memory), machine.device
    shared = vram if device.uses_host_memory else 0
    if host and host + shared > (room := machine.usable_host_memory()):
        beside = (
            f" and {_format_need(shared)} of VRAM, which {device.label} takes from it"
            if shared
            else ""
        )
        need = f"{_format_need(host)} of host memory{beside}"
        return f"needs {need}, {format_size(room)} usable on this host"
    return None
