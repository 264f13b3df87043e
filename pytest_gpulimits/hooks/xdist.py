"""What xdist's workers need beyond a plain run: a first device each, and to end with the run."""

import os
import threading
import time
from typing import Any

import pytest

from ..exceptions import GpuLimitsWarning
from .state import Role, RunState

_CONTROLLER_PID = "gpulimits_controller"


def spread(run: RunState) -> None:
    """--gpu-spread: rotate this worker's visible devices."""
    from ..hardware.native.cuda import loaded_drivers
    from ..machine.masks import rotated_mask

    number = "".join(filter(str.isdigit, run.role.worker.get("workerid", "")))
    changes = rotated_mask(int(number)) if number else {}
    os.environ.update(changes)
    if changes and any(driver.started_devices() for driver in loaded_drivers()):
        message = "--gpu-spread came too late: a plugin or conftest.py has started the GPU already"
        run.config.issue_config_time_warning(GpuLimitsWarning(message), stacklevel=2)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """In the controller: give a worker the controller's process id."""
    node.workerinput[_CONTROLLER_PID] = os.getpid()


def exit_with_controller(role: Role) -> None:
    """End this worker as soon as its controller dies. It would keep its claim for up to 15 s."""
    if (controller := role.worker.get(_CONTROLLER_PID)) == os.getppid():
        threading.Thread(target=_watch, args=[controller], daemon=True).start()


def _watch(
    controller: int, sleep: Any = time.sleep, parent: Any = os.getppid, end: Any = os._exit
) -> None:
    """Exit once the controller is gone. The defaults are bound early, so no patch affects them."""
    while parent() == controller:
        sleep(0.1)
    end(1)
