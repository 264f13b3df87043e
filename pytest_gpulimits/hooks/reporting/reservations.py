"""Note the memory that a test reserves while it runs, as gpu_check does for each large call."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ...report.record import ReservationRecord
from ..runtest.running import GpuTest


@contextmanager
def noting(
    test: GpuTest | None, nbytes: int, claim: AbstractContextManager[bool]
) -> Iterator[bool]:
    """Enter `claim`, and add it to the test's reservations if it took memory or had to wait."""
    waited_before, claimed_before = (test.wait, test.claimed or 0) if test else (0, 0)
    with claim as granted:
        start = time.time()
        try:
            yield granted
        finally:
            if test:
                wait = test.wait - waited_before
                if wait or (granted and nbytes > claimed_before):
                    stop = time.time() if granted else start
                    test.reservations.append(ReservationRecord(nbytes, wait, start, stop))
