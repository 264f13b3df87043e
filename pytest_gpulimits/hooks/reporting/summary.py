"""Print the device in pytest's header, and the devices and GPU tests in its terminal summary."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import pytest

from ..options import Settings
from ..state import RunState
from .collect import Collector

if TYPE_CHECKING:
    from ..compat import TerminalReporter

_DRY_RUN = "this was a dry run: no Triton kernel ran, and no value was compared"


class Summary:
    def __init__(self, run: RunState, collector: Collector) -> None:
        self._run, self._collector = run, collector

    def pytest_report_header(self) -> str | None:
        if self._run.settings == Settings():
            return None
        if cards := self._run.settings.cards:
            return f"gpulimits: one worker for each of {', '.join(each.name for each in cards)}"
        # The runtime's version depends on what the tests import, so only the summary has it.
        dry_run = self._run.settings.dry_run
        return f"gpulimits: {self._run.machine.describe(with_runtime=False, dry_run=dry_run)}"

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: "TerminalReporter") -> None:
        if facts := self._collector.facts():
            from ...report.digest import Context, digest
            from .fencing import fence_lines

            # One line for each kind of device, as the last test on it described it.
            lines = {each["machine"]["name"]: each["description"] for each in facts}.values()
            for line in lines:
                if not any(other != line and other.startswith(line) for other in lines):
                    terminalreporter.write_line(f"gpulimits: {line}")
            if self._run.role.rank:
                terminalreporter.write_line("  no memory was reserved, as WORLD_SIZE is over 1")
            if self._run.settings.dry_run:
                terminalreporter.write_line(f"gpulimits: {_DRY_RUN}")
            context = Context(
                computed={each["id"] for each in facts if not each["need_is_fixed"]},
                short_of_host={each["id"] for each in facts if each["marker"] == "host_memory"},
                out_of_memory={each["id"] for each in facts if each["out_of_memory"]},
                rules_advice=self._rules_advice,
            )
            for line in (*fence_lines(facts), *digest(self._collector.tests(), context)):
                terminalreporter.write_line(f"  {line}")
            for line in self._card_lines():
                terminalreporter.write_line(f"  {line}")
        if self._collector.written:
            terminalreporter.write_line(f"gpulimits: {self._collector.written}")

    def _card_lines(self) -> Iterator[str]:
        from ...report.cards import card_table, note_lines

        yield from note_lines(self._collector.tests())
        if self._run.settings.cards:
            yield from card_table(self._collector.record_so_far())

    def _rules_advice(self, test_ids: Collection[str]) -> str | None:
        from .rules_advice import rules_advice

        return rules_advice(self._run, self._collector.record_so_far(), test_ids)
