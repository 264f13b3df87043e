"""Connect a test's calls of `gpu_check` to the run: its record, its settings and its terminal."""

from contextlib import AbstractContextManager, nullcontext

from ...launch.current import CheckLog
from ..state import RunState
from .running import GpuTest


def start_log(run: RunState, test: GpuTest) -> None:
    """Give the test an empty log. That drops the trials of the attempt before, in a rerun."""
    plugins = run.config.pluginmanager

    def show(line: str, verbosity: int) -> None:
        terminal, capture = map(plugins.get_plugin, ("terminalreporter", "capturemanager"))
        if terminal and not run.role.worker and run.config.option.verbose >= verbosity:
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                terminal.write_line(f"  {line}")
                terminal.flush()

    def unfenced() -> AbstractContextManager[None]:
        if not test.fencing:
            return nullcontext()
        from . import fence

        return fence.lowered(run, test, "gpu_check.limits and rows lay their arrays out themselves")

    test.trials.clear()
    test.check_log = CheckLog(test.trials, run.settings.strict, show, unfenced)
