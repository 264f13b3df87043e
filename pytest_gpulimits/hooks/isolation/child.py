"""A child's entry point: wait until it is needed, and then run a pytest session."""

import os
import signal
import sys
from multiprocessing.connection import Connection

import pytest

from ...hardware.native.children import die_with_parent
from .. import compat
from .link import Link, NextTest, Ready, SessionPlan, ToController, interrupt_signal
from .origin import pending_links
from .preloading import Import, repeat


def main(descriptor: int, parent: int) -> None:
    die_with_parent()
    if os.getppid() != parent:
        return
    connection = Connection(descriptor)
    os.set_inheritable(descriptor, False)
    _wait_until_needed(connection)
    plan: SessionPlan = connection.recv()
    os.set_inheritable(plan.stack_file, False)
    sys.argv[:] = plan.argv
    link = Link(connection, plan)
    pending_links.append(link)
    if plan.worker:
        compat.run_xdist_worker(
            plan.worker,
            send=lambda data: link.send(ToController(data)),
            next_test=lambda: link.ask(NextTest()),
        )
    else:
        sys.exit(pytest.main(plan.args, [*plan.plugins]))


def _wait_until_needed(connection: Connection) -> None:
    # Ctrl-C reaches a spare child too, which may yet have to write the run's reports.
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    while isinstance(message := connection.recv(), Import):
        repeat(message)
    signal.signal(signal.SIGINT, before)
    if interrupt_signal() != signal.SIGINT:
        signal.signal(interrupt_signal(), signal.default_int_handler)
    connection.send(Ready())
