"""Turn the process that the user started into the supervisor, once its own session has ended."""

import traceback

from .. import compat
from ..state import RunState
from .early_exit import ExitPostponed
from .origin import Origin
from .recording import Recorder
from .supervisor import Supervisor


def supervise_the_rest(
    run: RunState, origin: Origin, recorder: Recorder, status: object, error: BaseException | None
) -> int:
    """Run the tests that the session has handed over, and return the whole run's exit status.

    `status` is the session's own. `error` is what a hook raised as it ended, if one did.
    """
    history, guard = recorder.handed_over, recorder.exit_guard
    assert history
    assert guard
    errors = [error] if error else []
    with recorder.until_supervising:
        try:
            compat.unconfigure(run.config)  # pytest leaves this out if a hook has raised.
        except (Exception, SystemExit) as raised:
            errors.append(raised)
    guard.note_session_over()
    earlier = status if isinstance(status, int) else 0
    for each in errors:
        if isinstance(each, ExitPostponed):
            earlier = earlier or each.status
        elif isinstance(each, SystemExit):
            earlier = earlier or _exit_status(each)
        elif not run.fault:  # After a fault, every GPU call raises.
            text = "".join(traceback.format_exception(each, limit=-3))
            history.problems.append(f"a hook failed as an earlier session ended:\n{text}")
    final = 1
    try:
        final = Supervisor(run.config, origin, run.settings.timeout, history).run(earlier)
    finally:
        guard.lift(final)
    return final


def _exit_status(request: SystemExit) -> int:
    """Return the status that Python would exit with."""
    if request.code is None:
        return 0
    return request.code if isinstance(request.code, int) else 1
