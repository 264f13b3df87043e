"""The outcome of a dry run whose launches are compiled for the card. It imports Triton."""

from collections.abc import Collection

from ...exceptions import UnsupportedError
from ...hardware.specs.records import DeviceInfo
from ...triton.analyses.resources import misfit
from ...triton.capture.compiling import KernelBuild
from ...triton.capture.watch import Watch
from .outcome import Outcome, Status


def compile_launches(watch: Watch, names: Collection[str], device: DeviceInfo) -> Outcome:
    """Compile the launches of the kernels with these names, up to the first that cannot run."""
    if device.vendor is None:
        return Outcome(Status.OBSTACLE, "there is no card to compile for; name one to emulate")
    for name, inputs in watch.compiler_inputs:
        builds = [KernelBuild(*each) for each in inputs]
        try:
            if name in names and (text := misfit(name, builds, device)):
                return Outcome(Status.BAD_LAUNCH, text, site=builds[0].site)
        except UnsupportedError as error:
            return Outcome(Status.OBSTACLE, str(error))
    return Outcome(Status.OBSTACLE, watch.obstacle) if watch.obstacle else Outcome()
