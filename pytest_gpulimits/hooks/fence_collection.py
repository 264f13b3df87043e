"""Under --gpu-fence, also fence the arrays that modules make while they are collected."""

from collections.abc import Generator

import pytest

from ..arrays.fence import MALLOC_ALIGNMENT, TIGHT_ALIGNMENT, the_fence
from ..exceptions import MissingToolError
from .state import RunState


class FencedCollection:
    def __init__(self, run: RunState) -> None:
        self._run = run

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        machine = self._run.machine
        if session.config.option.collectonly or machine.absence:
            return (yield)
        try:
            fence = the_fence()
        except MissingToolError as error:
            raise pytest.UsageError(f"--gpu-fence: {error}") from None
        # A test that needs more alignment runs again with it, which does not move these arrays.
        alignment = TIGHT_ALIGNMENT if machine.device.emulated else MALLOC_ALIGNMENT
        with fence.up(machine, [], alignment=alignment):
            return (yield)
