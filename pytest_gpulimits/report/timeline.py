"""Group tests by the card that they ran on, for the charts of claimed memory over time."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .columns import Hardware
from .record import MachineRecord, RunRecord, TestRecord
from .results import outcome_of

_CLAIM_SECONDS = 0.1


class Span(NamedTuple):
    """One test's stay on a card, or one reservation that it made meanwhile.

    - `record`: the name of its run's record.
    - `need`: the bytes that it asked for, which may be 0.
    - `whole`: whether it asked to be alone on the card.
    - `wait`: the seconds that it waited before `start`.
    - `start`, `stop`: when it held what it had asked for. They are equal if it never did.
    """

    record: str
    test: TestRecord
    need: int
    whole: bool
    wait: float
    start: float
    stop: float

    @property
    def asked(self) -> float:
        return self.start - self.wait

    @property
    def holds_memory(self) -> bool:
        return bool(self.need or self.whole) and self.stop > self.start


@dataclass
class Timeline:
    """One card, during one run or several that overlap. `machines` are the runs' views of it."""

    machines: list[MachineRecord]
    spans: list[Span]

    @property
    def title(self) -> str:
        return " and ".join(dict.fromkeys(str(Hardware.of(each)) for each in self.machines))

    @property
    def usable_memory(self) -> int:
        return max(machine.usable_memory or 0 for machine in self.machines)

    @property
    def start(self) -> float:
        return min(span.asked for span in self.spans)

    @property
    def stop(self) -> float:
        return max(span.stop for span in self.spans)


def wait_of(test: TestRecord) -> float:
    """Return the seconds that the test waited for memory.

    Version 1, which has no `ran`, counted the making of a claim too, so its short waits are not.
    """
    return 0 if test.ran is None and test.wait < _CLAIM_SECONDS else test.wait


def timelines(name2run: Mapping[str, RunRecord]) -> list[Timeline]:
    """Return a timeline for each card on which a test claimed memory or waited.

    Workers and runs that used one card at the same time share a timeline.
    """
    card2timelines: dict[Hashable, list[Timeline]] = defaultdict(list)
    for name, run in name2run.items():
        of_machine = [Timeline([machine], []) for machine in run.machines]
        for test in run.tests:
            if test.start:
                of_machine[test.machine].spans += _spans(name, test, run.machines[test.machine])
        for timeline in of_machine:
            if timeline.spans:
                card2timelines[_card(timeline.machines[0])].append(timeline)
    return [
        timeline
        for parts in card2timelines.values()
        for timeline in _joined(parts)
        if any(span.wait or span.holds_memory for span in timeline.spans)
    ]


def _card(machine: MachineRecord) -> Hashable:
    """Return what identifies a card, whatever settings a run gave it."""
    if machine.uuid and machine.uuid.startswith("GPU-"):  # Each container has its own host name.
        return machine.uuid
    # What stands in for a missing UUID, such as a PCI address, is unique only on its host.
    return machine.host, machine.uuid, machine.name, machine.arch, machine.emulated


def _spans(record: str, test: TestRecord, machine: MachineRecord) -> Iterator[Span]:
    need = (machine.usable_memory if test.whole else test.need) or 0
    first_wait = max(0, round(wait_of(test) - sum(each.wait for each in test.reservations), 3))
    # A test that is skipped in its body, as after a check, has held its claim until then.
    was_admitted = outcome_of(test) != "skipped" or test.peak is not None
    if first_wait or was_admitted:
        stop = max(test.start, test.stop) if was_admitted else test.start
        yield Span(record, test, need, test.whole, first_wait, test.start, stop)
    for each in test.reservations:
        yield Span(
            record, test, each.need, False, each.wait, each.start, max(each.start, each.stop)
        )


def _joined(parts: list[Timeline]) -> list[Timeline]:
    """Join the timelines of one card that overlap in time, or that are of one run."""
    joined: list[Timeline] = []
    for part in sorted(parts, key=lambda part: part.start):
        last = joined[-1] if joined else None
        if last and (part.start <= last.stop or part.spans[0].record == last.spans[-1].record):
            last.machines += part.machines
            last.spans += part.spans
        else:
            joined.append(part)
    return joined
