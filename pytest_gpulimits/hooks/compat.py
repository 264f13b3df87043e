"""Every use of a private name of pytest or of another plugin.

A run with no GPU test calls only the functions of the first section. Those fall back to a default
if the name is gone, so that a new pytest cannot stop a project that does not use this plugin.
"""

import copy
import io
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter as TerminalReporter

# Called in every run.


def stop_rewriting(package: str) -> None:
    """Have Python import the package's remaining modules, in place of pytest's assertion rewriter.

    pytest rewrites all of a plugin's package, and so cannot use the .pyc files that pip wrote.
    Where it may not write its own, as in many containers, it compiles each module in every run.
    """
    for finder in sys.meta_path:
        with suppress(AttributeError):
            finder._must_rewrite.discard(package)  # type: ignore[attr-defined]


def unknown_ini_keys(config: pytest.Config) -> list[str]:
    """Return the keys of the ini file that no plugin has declared."""
    return list(getattr(config, "_get_unknown_ini_keys", list)())


def bare_mark(name: str) -> pytest.Mark | None:
    """Return a mark with no arguments. `pytest.mark` cannot make one until it is configured."""
    try:
        return pytest.Mark(name, (), {}, _ispytest=True)
    except TypeError:
        return None


def fixture_definitions(item: pytest.Item) -> Mapping[str, Sequence[Any]]:
    """Map each fixture that the test uses to its definitions, the overriding one last."""
    return getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})


# Called only for GPU tests.


def skip_at_test(reason: str) -> BaseException:
    """Return a skip exception that pytest reports at the test's line, not at ours."""
    return pytest.skip.Exception(reason, _use_item_location=True)


def pytest_will_skip(item: pytest.Item) -> bool:
    """True if the test's skip, skipif or xfail(run=False) marks will stop it at set-up."""
    from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

    try:
        xfail = None if item.config.option.runxfail else evaluate_xfail_marks(item)
        return bool(evaluate_skip_marks(item) or (xfail and not xfail.run))
    except (Exception, pytest.fail.Exception):  # A bad condition, which set-up will report.
        return True


def tear_down_all_fixtures(session: pytest.Session) -> None:
    """Run the finalizers of every fixture that is set up, whatever its scope."""
    session._setupstate.teardown_exact(None)


def forbid_rerun(item: pytest.Item, when: str) -> None:
    """Tell pytest-rerunfailures not to retry the failure of this phase."""
    getattr(item, "_terminal_errors", {})[when] = True


def forget_fixture_result(fixturedef: Any, request: pytest.FixtureRequest) -> None:
    """Drop a fixture's cached value or error, so that the next test sets it up again."""
    fixturedef.finish(request)


# Called only when a run is split over processes: see hooks/isolation/.

_Saved = Mapping[tuple[str, object], Any]

# What a later session takes from the first: when the run began, and where `tmp_path` lies. Where
# an object has two names here, they are those of different pytest releases.
_CARRIED = {
    "terminal": ("_session_start", "_sessionstarttime"),
    "junit": ("suite_start", "suite_start_time"),
    "tmp_path": ("_basetemp",),
}


def _carriers(config: pytest.Config) -> dict[str, Any]:
    from _pytest.junitxml import xml_key

    return {
        "terminal": config.pluginmanager.get_plugin("terminalreporter"),
        "junit": config.stash.get(xml_key, None),
        "tmp_path": getattr(config, "_tmp_path_factory", None),
    }


def save_plugins(config: pytest.Config, known: _Saved) -> dict[tuple[str, object], Any]:
    """Return the state of other plugins that replaying the reports would not bring back."""
    carriers = _carriers(config)
    state: dict[tuple[str, object], Any] = {
        (owner, name): value
        for owner, names in _CARRIED.items()
        for name in names
        if (value := getattr(carriers[owner], name, None))
    }
    if "randomly_seed" in config.option:
        state["option", "randomly_seed"] = config.option.randomly_seed
    for pair in getattr(carriers["junit"], "global_properties", ()):
        state["suite property", pair] = pair
    for result in getattr(getattr(config, "_benchmarksession", None), "benchmarks", ()):
        if (name := ("benchmark", result.fullname)) not in known:
            state[name] = saved = copy.copy(result)
            saved.options = result.as_dict(stats=False)["options"]
            saved.params, saved.extra_info = plain_data((result.params, result.extra_info))
            saved.fixture, saved.cprofile_stats = SimpleNamespace(has_error=result.has_error), None
    return state


def flush_plugins(config: pytest.Config) -> None:
    """Have pytest-cov and syrupy write what they hold in memory, which a crash would lose."""
    if config.pluginmanager.has_plugin("_cov") and (coverage := sys.modules.get("coverage")):  # noqa: SIM102
        if measuring := coverage.Coverage.current():
            measuring.switch_context("")  # Unlike `save`, this scans no sources.
    getattr(getattr(config, "_syrupy", None), "flush_snapshot_write_queue", list)()


def unconfigure(config: pytest.Config) -> None:
    """Run the `pytest_unconfigure` hooks and the cleanups, unless they have run."""
    config._ensure_unconfigure()


def forget_warnings(config: pytest.Config) -> None:
    """Drop the warnings so far, which pytest would give to each plugin that is registered later."""
    (config.hook.pytest_warning_recorded._call_history or []).clear()


def keep_earlier_coverage(early_options: Namespace) -> None:
    early_options.cov_append = True


def set_resumed_options(config: pytest.Config, saved: _Saved) -> None:
    """Before a later session is configured: keep it from erasing what earlier ones wrote."""
    vars(config.option).update(cacheclear=False, log_file_mode="a")
    vars(config.option).update({str(n): v for (kind, n), v in saved.items() if kind == "option"})


def restore_plugins(config: pytest.Config, saved: _Saved) -> None:
    carriers = _carriers(config)
    for (owner, name), value in saved.items():
        if carriers.get(owner):
            setattr(carriers[owner], str(name), value)


def note_outcome(item: pytest.Item, report: pytest.TestReport) -> None:
    """Give pytest-dependency a report that was not made here. It reads them as they are made."""
    plugin = sys.modules.get("pytest_dependency")
    if plugin and item.config.pluginmanager.is_registered(plugin):
        wrapper = plugin.pytest_runtest_makereport(item, None)
        next(wrapper)
        with suppress(StopIteration):
            wrapper.send(SimpleNamespace(get_result=lambda: report))


def is_subtest(report: pytest.TestReport) -> bool:
    """Whether the report is a subtest's, from pytest itself or from pytest-subtests."""
    return hasattr(report, "context")


def withdraw_reports(session: pytest.Session, reports: Sequence[pytest.TestReport]) -> None:
    """Take reports out of the counts, as pytest-rerunfailures does with a try's subtests."""
    _uncount(session, reports, {"failed", "subtests passed"})


def withdraw_attempt(session: pytest.Session, reports: Sequence[pytest.TestReport]) -> None:
    """In xdist's controller: take all the reports of an unfinished test out of the results."""
    config = session.config
    _uncount(session, reports, set(_terminal_stats(config)) - {"rerun"})
    distributor: Any = config.pluginmanager.get_plugin("dsession")
    distributor.countfailures -= sum(report.failed for report in reports)
    if key := getattr(sys.modules.get("_pytest.subtests"), "failed_subtests_key", None):
        # pytest would fail the next attempt for these. Newer releases count them by `id`.
        id2failures: dict[object, int] = config.stash.get(key, {})
        id2failures.pop(getattr(reports[0], "id", reports[0].nodeid), None)
    if junit := _carriers(config)["junit"]:
        elements = junit.node_reporter(reports[0]).nodes
        for kind in ("failure", "error", "skipped"):
            junit.stats[kind] -= sum(element.tag == kind for element in elements)
        junit.stats["passed"] -= sum(each.passed and each.when == "call" for each in reports)
        elements.clear()
        withdrawn = set(map(id, reports))
        junit.open_reports[:] = [each for each in junit.open_reports if id(each) not in withdrawn]


def _terminal_stats(config: pytest.Config) -> dict[str, list[Any]]:
    return getattr(config.pluginmanager.get_plugin("terminalreporter"), "stats", {})


def _uncount(
    session: pytest.Session, reports: Sequence[pytest.TestReport], categories: set[str]
) -> None:
    """Take reports out of the count of failures, and out of these categories of the summary."""
    session.testsfailed -= sum(report.failed for report in reports)
    stats = _terminal_stats(session.config)
    withdrawn = set(map(id, reports))  # The reports of two subtests with one name compare equal.
    for category in stats.keys() & categories:
        stats[category] = [report for report in stats[category] if id(report) not in withdrawn]
        if not stats[category]:
            del stats[category]


def before_resumed_finish(
    config: pytest.Config, saved: _Saved, earlier: Iterable[pytest.Item]
) -> None:
    """Add the earlier sessions' results to those that plugins are about to write."""
    if junit := _carriers(config)["junit"]:
        pairs = [value for (kind, _), value in saved.items() if kind == "suite property"]
        junit.global_properties[:] = dict.fromkeys([*pairs, *junit.global_properties])
    if benchmarks := getattr(config, "_benchmarksession", None):
        benchmarks.benchmarks[:0] = [v for (kind, _), v in saved.items() if kind == "benchmark"]
    _keep_snapshots(config, earlier)


def _keep_snapshots(config: pytest.Config, items: Iterable[pytest.Item]) -> None:
    """Tell syrupy that these were skipped. It would delete their snapshots, as never used."""
    if snapshots := getattr(config, "_syrupy", None):
        for item in items:
            snapshots.ran_item(item.nodeid, "skipped")


def finish_quietly(session: pytest.Session) -> None:
    """Keep a session that has handed over from printing, judging or saving its partial results."""
    config, plugins = session.config, session.config.pluginmanager
    mute_terminal(config)
    config.option.no_summary = True
    for name in ("lfplugin", "nfplugin", "stepwiseplugin"):  # The next must select the same tests.
        plugins.set_blocked(name)
    if coverage := plugins.get_plugin("_cov"):
        coverage.options.cov_report, coverage.options.cov_fail_under = {}, None
    if benchmarks := getattr(config, "_benchmarksession", None):
        vars(benchmarks).update(benchmarks=[], save=None, autosave=None, json=None)
    if factory := _carriers(config)["tmp_path"]:
        factory._basetemp = None  # Or it may be removed, if no test has failed yet.
    _keep_snapshots(config, session.items)
    if worker := XdistWorker.find(config):
        worker.withhold_finish()


def mute_terminal(config: pytest.Config) -> Callable[[], None]:
    """Discard the terminal reporter's output, until the returned function is first called."""
    terminal: Any = config.pluginmanager.get_plugin("terminalreporter")
    writer = getattr(terminal, "_tw", SimpleNamespace(_file=None))
    file, writer._file = writer._file, io.StringIO()
    undo = ExitStack()
    undo.callback(setattr, writer, "_file", file)
    return undo.close


def plain_data(value: Any) -> Any:
    """Replace objects by their text. Another process must not load one that is on the device."""
    if type(value) is dict:
        return {plain_data(key): plain_data(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain_data, value))
    return value if type(value) in (str, bytes, int, float, bool, type(None)) else str(value)


def interpreter_flags() -> list[str]:
    """Return the flags that start another Python like this one, such as -O, -W and -X."""
    flags: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    for name, value in sys._xoptions.items():  # That function knows only some of these.
        if (option := name if value is True else f"{name}={value}") not in flags:
            flags += ["-X", option]
    if getattr(sys.__stdout__, "write_through", False):
        flags.append("-u")
    return flags


def terminate_local_workers(config: pytest.Config) -> None:
    """In xdist's controller: send SIGTERM to the workers on this machine."""
    session: Any = config.pluginmanager.get_plugin("dsession")
    for gateway in session.nodemanager.group:
        if gateway.spec.popen and not gateway.spec.via:
            gateway._io.popen.terminate()


class XdistWorker:
    """xdist's WorkerInteractor: this worker's channel to the controller, and its queue of tests."""

    def __init__(self, interactor: Any) -> None:
        self._interactor = interactor

    @classmethod
    def find(cls, config: pytest.Config) -> "XdistWorker | None":
        plugins = config.pluginmanager.get_plugins()
        return next((cls(p) for p in plugins if type(p).__name__ == "WorkerInteractor"), None)

    def send(self, name: str, fields: dict[str, Any]) -> None:
        self._interactor.channel.send((name, fields))

    def listen(self, tests: int) -> None:
        """Start to queue the controller's commands, as the worker's own loop would."""
        interactor = self._interactor
        interactor.session = SimpleNamespace(items=range(tests))
        interactor.channel.setcallback(interactor.handle_command, endmarker=("shutdown", {}))

    def wait_for_test(self) -> int | None:
        """Return the position of the next test, or None if there are no more."""
        interactor = self._interactor
        index = getattr(interactor, "_get_next_item_index", interactor.torun.get)()
        return index if isinstance(index, int) else None

    def tests_in_hand(self) -> list[int | None]:
        """Return the two that the worker's own loop had taken from the queue when it stopped."""
        indices = self._interactor.item_index, self._interactor.nextitem_index
        return [index if isinstance(index, int) else None for index in indices]

    def withhold_finish(self) -> None:
        send = self._interactor.sendevent
        self._interactor.sendevent = lambda name, **fields: (
            name == "workerfinished" or send(name, **fields)
        )


def run_xdist_worker(
    start: tuple[Any, ...], send: Callable[[bytes], None], next_test: Callable[[], int | None]
) -> None:
    """Run xdist's own worker script, with these functions in place of its channel and its queue."""
    import importlib.util

    import execnet

    def use_our_queue(callback: Any, endmarker: object) -> None:
        callback.__self__.torun = SimpleNamespace(
            get=lambda: endmarker if (index := next_test()) is None else index
        )

    channel = SimpleNamespace(
        gateway=SimpleNamespace(execmodel=execnet.gateway_base.get_execmodel("thread")),
        receive=lambda: start,
        send=lambda message: send(execnet.dumps(message)),
        setcallback=use_our_queue,
    )
    # Not imported, as pytest warns of a plugin that is imported before it can rewrite its asserts.
    package: Any = importlib.util.find_spec("xdist")
    script = Path(package.origin).with_name("remote.py")
    code = compile(script.read_bytes(), script, "exec", dont_inherit=True)
    exec(code, {"__name__": "__channelexec__", "channel": channel})
