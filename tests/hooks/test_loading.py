"""Loading the plugin, in a process of its own."""

import pytest


@pytest.mark.parametrize(
    ("no_autoload", "args"),
    [("", []), ("", ["-p", "gpulimits"]), ("1", ["-p", "gpulimits"])],
    ids=["autoload", "both", "by name"],
)
def test_the_plugin_loads(pytester, monkeypatch, no_autoload, args):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", no_autoload)
    pytester.makepyfile("import pytest\n@pytest.mark.needs_real_gpu\ndef test_it(): assert False")
    result = pytester.runpytest_subprocess("--strict-markers", "-Werror", *args)
    result.assert_outcomes(skipped=1)


def test_a_project_without_markers_pays_and_sees_nothing(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(
        watch="""
        import atexit, sys

        STARTS = {"subprocess.Popen", "os.fork", "os.posix_spawn", "os.system", "os.exec"}
        HEAVY = {"numpy", "cupy", "torch", "psutil", "pytest_gpulimits.hardware"}
        LATE = "runtest", "rulefile.apply", "isolation.history"
        HEAVY |= {f"pytest_gpulimits.hooks.{name}" for name in LATE}
        started = []
        sys.addaudithook(lambda event, args: event in STARTS and started.append(event))
        atexit.register(lambda: print("cost:", started, sorted(HEAVY & set(sys.modules))))
        """,
        test_it="def test_it(): pass",
    )
    result = pytester.runpytest_subprocess("-p", "watch", "-p", "gpulimits", "-ra")
    result.assert_outcomes(passed=1, warnings=0)
    assert "cost: [] []" in result.outlines
    pytests_own = ("plugins:", "rootdir:")
    lines = [line for line in result.outlines + result.errlines if not line.startswith(pytests_own)]
    assert [line for line in lines if "gpu" in line.lower()] == []


def test_pytest_rewrites_a_projects_asserts_and_not_ours(pytester):
    pytester.makepyfile(
        early="import pytest; pytest.register_assert_rewrite('pytest_gpulimits')",
        test_it="""
        from importlib.machinery import SourceFileLoader
        import pytest_gpulimits.hooks.lifecycle as ours

        def test_it():
            assert type(ours.__loader__) is SourceFileLoader
            assert type(__loader__) is not SourceFileLoader
        """,
    )
    # An editable install may not be marked for rewriting by itself.
    pytester.runpytest_subprocess("-p", "early", "-Werror").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    "removal",
    [
        "pytest.Config._get_unknown_ini_keys = property(lambda self: self.gone)",
        "pytest.Mark = type('Mark', (), {})",
        "del _pytest.skipping.evaluate_xfail_marks",
        "del _pytest.terminal.TerminalReporter",
    ],
)
def test_a_project_without_gpu_tests_starts_if_a_private_name_is_gone(pytester, removal):
    """The name is gone while our plugin loads and configures, and back when pytest needs it."""
    pytester.makepyfile(
        remove=f"""
        import pytest, _pytest.skipping, _pytest.terminal
        owners = pytest, _pytest.skipping, _pytest.terminal
        before = [dict(vars(owner)) for owner in owners], pytest.Config._get_unknown_ini_keys
        def restore():
            pytest.Config._get_unknown_ini_keys = before[1]
            for owner, names in zip(owners, before[0]): vars(owner).update(names)
        {removal}
        import pytest_gpulimits.plugin as ours
        restore()
        pytest_addoption = ours.pytest_addoption
        def pytest_configure(config):
            {removal}
            ours.pytest_configure(config)
            restore()
        """,
        test_it="def test_it(tmp_path_factory): pass",
    )
    pytester.runpytest_subprocess("-p", "no:gpulimits", "-p", "remove").assert_outcomes(passed=1)
