"""Small projects that must give the same results plainly and isolated.

In each source, `gpu` marks a GPU test, and MIDDLE stands for a GPU test that can be made to crash.
"""

from dataclasses import dataclass, field

import pytest


@dataclass
class Project:
    """`expected` is a pattern that the plain run prints, which shows that the case is live."""

    source: str
    expected: str
    args: str = ""
    files: dict[str, str] = field(default_factory=dict)
    python: str = ""  # Flags of the interpreter.
    first: str | None = None  # The arguments of a plain run to make before.
    xdist: bool = False  # Also compare under -n.


PROJECTS = {
    "outcomes": Project(
        """
        def test_passes(): pass
        @gpu
        def test_fails(): print("said"); assert [1, 2] == [1, 3]
        @mark.xfail(strict=True)
        def test_xpasses(): pass
        MIDDLE
        @mark.xfail
        @gpu
        def test_xfails(): assert False
        @mark.vram("9 TiB")
        def test_skips(): pass
        @gpu
        def test_errs(absent): pass
        """,
        "*2 failed, 2 passed, 1 skipped, 1 xfailed, 1 error*",
        "--gpu-report=record.json",
        xdist=True,
    ),
    "shared id": Project(
        """
        MIDDLE
        @gpu
        @mark.parametrize("variant", ["fast", "tf32-fast"])
        @mark.parametrize("op", ["gemm-tf32", "gemm"])
        def test_a(op, variant): assert (op, variant) != ("gemm-tf32", "fast")
        """,
        "*1 failed, 4 passed*",
    ),
    "order differs by process": Project(
        """
        runs = Path("../runs-" + Path.cwd().name)
        with runs.open("a") as file: file.write("x")
        cases = [pytest.param((1,), marks=mark.vram("9 TiB")), pytest.param((2,))]
        @gpu
        @mark.parametrize("case", cases if runs.read_text() == "x" else cases[::-1])
        def test_a(case): assert case != (2,)
        """,
        "*1 failed, 1 skipped*",
    ),
    "exit status from a conftest": Project(
        """
        @gpu
        def test_a(request): request.config.leaked = True
        """,
        "*1 passed*",
        files={
            "conftest.py": """
            def pytest_sessionfinish(session):
                if hasattr(session.config, "leaked"): session.exitstatus = 7
            """
        },
    ),
    "option of a conftest": Project(
        """
        @gpu
        def test_a(request): assert request.config.option.size == "3"
        MIDDLE
        def test_b(request): assert request.config.option.size == "3"
        """,
        "*3 passed*",
        "--size 3",
        files={"conftest.py": "def pytest_addoption(parser): parser.addoption('--size')"},
        xdist=True,
    ),
    "lock in a conftest": Project(
        "@gpu\ndef test_a(): pass\nMIDDLE\ndef test_b(): pass",
        "*3 passed*",
        files={
            "conftest.py": """
            import fcntl
            def pytest_configure(config):
                lock = open("lock", "w")
                fcntl.flock(lock, fcntl.LOCK_EX)
                config.add_cleanup(lock.close)
            """
        },
    ),
    "interpreter flags": Project(
        """
        MIDDLE
        @gpu
        def test_a():
            if (sys.flags.optimize, sys.flags.bytes_warning, sys._xoptions) != (1, 2, {"own": "1"}):
                raise KeyError
        """,
        "*2 passed*",
        python="-O -bb -X own=1",
    ),
    "session fixture": Project(
        """
        @pytest.fixture(scope="session", autouse=True)
        def server():
            print("up", file=open("log", "a"))
            yield
            print("down", file=open("log", "a"))
            raise KeyError
        def test_a(): state.append(1)
        @gpu
        def test_b(): assert state == [1]
        state = []
        """,
        "*SETUP    S server*",
        "--setup-show",
    ),
    "logs": Project(
        """
        def test_a(): logging.warning("one")
        MIDDLE
        @gpu
        def test_b(): logging.warning("two")
        """,
        "WARNING*two",
        "-o log_cli=true --log-file=log.txt",
    ),
    "uncaptured output": Project(
        "@gpu\ndef test_a(): print('shown'); print('too', file=sys.stderr)", "*shown", "-s"
    ),
    "properties": Project(
        """
        @pytest.fixture(scope="session", autouse=True)
        def suite(record_testsuite_property): record_testsuite_property("everywhere", 1)
        def test_a(record_testsuite_property, record_property):
            record_testsuite_property("early", 1), record_property("own", Path("x"))
        MIDDLE
        @gpu
        def test_b(record_testsuite_property): record_testsuite_property("late", 2)
        """,
        "*3 passed*",
        "-o junit_family=xunit1",
    ),
    "warnings": Project(
        """
        class Own(Warning): pass
        warnings.warn("on import")
        def test_a(): warnings.warn("early", Own)
        MIDDLE
        @gpu
        def test_b(): warnings.warn("late", DeprecationWarning)
        """,
        "*3 passed, 3 warnings*",
        xdist=True,
    ),
    "temporary directories": Project(
        """
        def test_a(tmp_path): (tmp_path / "a").write_text("a")
        MIDDLE
        @gpu
        def test_b(tmp_path): (tmp_path / "b").write_text("b")
        """,
        "*3 passed*",
        "--basetemp=temp",
    ),
    "cache": Project(
        """
        def test_a(cache): cache.set("own/key", 1)
        MIDDLE
        @gpu
        def test_b(cache): assert cache.get("own/key", 0) == 1
        """,
        "*3 passed*",
        "--cache-clear",
    ),
    "last failed": Project(
        """
        fixed = Path(".pytest_cache/v/cache/lastfailed").exists()
        def test_a(): assert fixed
        def test_sound(): pass
        @gpu
        def test_middle(): assert fixed; middle()
        @gpu
        def test_b(): assert False
        """,
        "*1 failed, 2 passed*",
        "--lf",
        first="",
    ),
    "maxfail": Project(
        "@gpu\n@mark.parametrize('n', range(4))\ndef test_a(n): assert False",
        "*2 failed =",
        "--maxfail=2",
    ),
    "stepwise": Project(
        "def test_a(): pass\n@gpu\ndef test_b(): assert False\ndef test_c(): pass",
        "*1 failed, 1 deselected*",
        "--sw",
        first="--sw",
    ),
    "pytest.exit": Project(
        "@gpu\ndef test_a(): pytest.exit('enough', returncode=9)\ndef test_b(): pass",
        "*Exit: enough*",
    ),
    "collection error": Project(
        "@gpu\ndef test_a(): pass\nMIDDLE\ndef test_b(): pass",
        "*3 passed, 1 skipped, 1 error*",
        "--continue-on-collection-errors",
        files={
            "test_broken.py": "import absent",
            "test_skipped.py": "import pytest; pytest.importorskip('absent')",
        },
        xdist=True,
    ),
    "no tests": Project("@gpu\ndef test_a(): pass", "*1 deselected*", "-k absent"),
    "usage error": Project("", "*unrecognized arguments: --absent*", "--absent"),
    "signals and forks": Project(
        """
        import multiprocessing, signal, time
        @gpu
        def test_a():
            assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
            child.start(), child.terminate(), child.join()
            assert child.exitcode == -signal.SIGTERM
        """,
        "*1 passed*",
    ),
    "unittest": Project(
        """
        import unittest
        from pytest_gpulimits import get_device
        class TestA(unittest.TestCase):
            @classmethod
            def setUpClass(cls): cls.device = get_device()
            def test_a(self): self.assertEqual(self.device.arch, "sm_90")
            def test_middle(self): middle()
            @unittest.expectedFailure
            def test_x(self): self.fail()
            def test_y(self): self.skipTest("no")
        """,
        "*1 failed, 1 passed, 1 skipped, 1 xfailed*",
        xdist=True,
    ),
    "doctests": Project(
        '''
        def right():
            """
            >>> 1
            1
            """
        def wrong():
            """
            >>> 1
            2
            """
        MIDDLE
        ''',
        "*2 failed, 2 passed*",
        "--doctest-modules --gpu-all-tests",
        files={"test_z.txt": ">>> 2\n3"},
        xdist=True,
    ),
    "subtests": Project(
        """
        def test_a(subtests):
            for n in range(3):
                with subtests.test("part"): assert n
        MIDDLE
        @gpu
        def test_b(subtests):
            with subtests.test("part"): assert False
        """,
        "*4 failed, 1 passed*",
        xdist=True,
    ),
    "subtests on four threads": Project(
        """
        import threading
        @gpu
        def test_a(subtests):
            def work():
                for _ in range(2):
                    with turn, subtests.test("part"): assert "x" * 100_000 == ""
            turn = threading.Lock()  # pytest itself cannot capture for two at once.
            threads = [threading.Thread(target=work) for _ in range(4)]
            [each.start() for each in threads], [each.join() for each in threads]
        MIDDLE
        """,
        "*9 failed, 1 passed*",
    ),
    "pytest-dependency": Project(
        """
        @mark.dependency()
        def test_a(): pass
        @mark.dependency()
        def test_b(): assert False
        MIDDLE
        @gpu
        @mark.dependency(depends=["test_a"])
        def test_c(): pass
        @gpu
        @mark.dependency(depends=["test_b"])
        def test_d(): pass
        """,
        "*1 failed, 3 passed, 1 skipped*",
        "-p pytest_dependency",
        xdist=True,
    ),
    "pytest-asyncio": Project(
        """
        import asyncio
        async def test_a(): await asyncio.sleep(0)
        MIDDLE
        @gpu
        async def test_b(): await asyncio.sleep(0); assert False
        """,
        "*1 failed, 2 passed*",
        "-p asyncio --asyncio-mode=auto",
        xdist=True,
    ),
    "syrupy updates": Project(
        """
        def test_a(snapshot): assert "a" == snapshot
        def test_new(snapshot): assert "new" == snapshot
        MIDDLE
        @gpu
        def test_b(snapshot): assert "b" == snapshot
        """,
        "*4 passed*",
        "-p syrupy --snapshot-update",
        files={
            "__snapshots__/test_it.ambr": "# serializer version: 1\n"
            + "".join(f"# name: test_{n}\n  '{n}'\n# ---\n" for n in ("a", "b", "gone"))
        },
        xdist=True,
    ),
    "syrupy finds an unused snapshot": Project(
        "@gpu\ndef test_a(snapshot): assert 'a' == snapshot",
        "*1 *unused*",
        "-p syrupy",
        files={
            "__snapshots__/test_it.ambr": "# serializer version: 1\n"
            + "".join(f"# name: test_{n}\n  '{n}'\n# ---\n" for n in ("a", "gone"))
        },
    ),
    "pytest-benchmark": Project(
        """
        slower = Path(".benchmarks").exists() and any(Path(".benchmarks").iterdir())
        timed = mark.benchmark(timer=map(float, range(0, 999, 1 + slower)).__next__)
        @timed
        def test_a(benchmark): benchmark.pedantic(int)
        MIDDLE
        @gpu
        @timed
        def test_b(benchmark): benchmark.pedantic(int)
        """,
        "*PerformanceRegression*",
        "-p benchmark --benchmark-compare --benchmark-compare-fail=min:5% --benchmark-save=new",
        files={
            "conftest.py": """
            import pytest
            @pytest.hookimpl(tryfirst=True)
            def pytest_benchmark_generate_machine_info(): return {}
            @pytest.hookimpl(tryfirst=True)
            def pytest_benchmark_generate_commit_info(): return {}
            """
        },
        first="-p benchmark --benchmark-save=old",
    ),
    "pytest-cov": Project(
        """
        import product
        def test_a(): product.a()
        MIDDLE
        @gpu
        def test_b(): product.b()
        """,
        "product.py *83%",
        "-p pytest_cov --cov=product --cov-report=term --cov-report=lcov --cov-fail-under=90",
        files={"product.py": "".join(f"def {name}():\n    pass\n" for name in "abc")},
        xdist=True,
    ),
    "pytest-rerunfailures": Project(
        """
        tries = []
        @mark.parametrize("n", "a")
        def test_a(n): tries.append(n); assert tries.count(n) == 2
        MIDDLE
        @gpu
        def test_b(): assert False
        """,
        "*1 failed, 2 passed, *rerun*",
        "-p rerunfailures --reruns=1 --only-rerun=AssertionError",
        xdist=True,
    ),
    "pytest-rerunfailures with subtests": Project(
        """
        def test_a(subtests):
            for n in range(3):
                with subtests.test("part"): assert n
        tries = []
        def test_b(subtests):
            tries.append(1)
            with subtests.test("part"): assert len(tries) == 2
        MIDDLE
        """,
        "*2 failed, 2 passed, 3 subtests passed, 3 rerun*",
        "-p rerunfailures --reruns=2 --rerun-except=Failed -o verbosity_subtests=1",
    ),
    "pytest-timeout": Project(
        "import time\n@gpu\n@mark.timeout(0.1, func_only=True)\n"
        "def test_a(): time.sleep(60)\nMIDDLE",
        "*1 failed, 1 passed*",
        "-p timeout",
    ),
}

if pytest.version_tuple < (9,):  # It has no subtests.
    PROJECTS = {name: project for name, project in PROJECTS.items() if "subtests" not in name}
