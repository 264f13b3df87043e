"""The outcome of a dry run whose launches are compiled for the card. It imports Triton."""

from ...exceptions import UnsupportedError
from ...hardware.specs.records import DeviceInfo
from ...triton.analyses.resources import misfit
from ...triton.capture.compiling import KernelBuild
from ...triton.capture.watch import Watch
from .outcome import Outcome, Status


def compile_launches(watch: Watch, device: DeviceInfo) -> Outcome:
    """Return an outcome that names each kernel which cannot run on the device."""
    if device.vendor is None:
        return Outcome(
            Status.OBSTACLE, "there is no card to compile for; name one in --gpu-emulate"
        )
    name2misfit, obstacle = dict[str, str](), watch.obstacle
    for name, inputs in watch.compiler_inputs:
        if name in name2misfit:
            continue
        try:
            if text := misfit(name, [KernelBuild(*each) for each in inputs], device):
                name2misfit[name] = text
        except UnsupportedError as error:
            obstacle = str(error)
    if name2misfit:
        return Outcome(Status.BAD_LAUNCH, "\n".join(name2misfit.values()))
    return Outcome(Status.OBSTACLE, obstacle) if obstacle else Outcome()
