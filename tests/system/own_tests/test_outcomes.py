"""What each way of ending a test, or a whole session, comes to."""

import signal
import subprocess

import pytest

from tests.support import cli
from tests.support.processes import eventually
from tests.system.own_tests.project import PASSING, own_checks, statuses

OUTCOMES = """
    import unittest
    import pytest

    @pytest.fixture
    def bad_setup():
        raise KeyError("no setup")

    @pytest.fixture
    def bad_teardown():
        yield
        raise KeyError("no teardown")

    def test_passes(capsys, tmp_path, cache):
        print("said by a test that passed")
        assert capsys.readouterr().out
        print("said by a test that passed")

    def test_fails():
        print("said by the test that failed")
        assert 1 + 1 == 3

    def test_setup(bad_setup): pass
    def test_teardown(bad_teardown): pass
    def test_no_fixture(absent): pass
    def test_exits(): raise SystemExit(0)
    def test_skips(): pytest.skip("not today")

    @pytest.mark.xfail(reason="a known bug")
    def test_xfail(): assert False

    @pytest.mark.xfail(reason="a known bug")
    def test_xpass(): pass

    @pytest.mark.xfail(reason="a known bug", strict=True)
    def test_strict_xpass(): pass

    class Old(unittest.TestCase):
        def test_unittest(self):
            self.assertEqual(1, 2)

        def test_subtests(self):
            for number in (1, 2):
                with self.subTest(number):
                    self.assertEqual(number, 2)
"""

DEATHS = """
    import ctypes, faulthandler, os, time

    def test_before(): faulthandler.disable()

    def deep(levels): return deep(levels - 1) if levels else ctypes.string_at(0)

    def test_segfault():
        print("last words")
        deep(60)

    def test_exit(): os._exit(0)
    def test_hang(): time.sleep(600)
    def test_after(): pass
"""


def test_each_test_is_one_check(either_pytest):
    run = either_pytest.write({"tests/test_all.py": OUTCOMES}).run()
    checks = {id.removeprefix("tests/test_all.py::"): check for id, check in own_checks(run).items()}
    assert {name: (check["status"], check["message"].split("\n")[0]) for name, check in checks.items()} == {
        "test_passes": ("passed", ""),
        "test_fails": ("failed", "AssertionError: assert (1 + 1) == 3"),
        "test_setup": ("failed", "KeyError: 'no setup'"),
        "test_teardown": ("failed", "KeyError: 'no teardown'"),
        "test_no_fixture": ("failed", "fixture 'absent' not found"),
        "test_exits": ("failed", "SystemExit: 0"),
        "test_skips": ("skipped", "not today"),
        "test_xfail": ("skipped", "expected to fail: a known bug"),
        "test_xpass": ("passed", "passed, though expected to fail: a known bug"),
        "test_strict_xpass": ("failed", "[XPASS(strict)] a known bug"),
        "Old::test_unittest": ("failed", "AssertionError: 1 != 2"),
        "Old::test_subtests": ("failed", "AssertionError: 1 != 2"),
    }
    assert (run.code, run.causes) == (1, ["test-failed"])
    detail = checks["test_fails"]["detail"]
    assert "in test_fails" in detail
    assert detail.endswith("printed:\nsaid by the test that failed")
    assert "_pytest" not in detail
    assert checks["test_teardown"]["detail"].startswith("In the test's teardown")
    assert {path.name for path in either_pytest.root.rglob("*")} == {"matrix.yaml", "tests", "test_all.py"}


def test_the_rest_run_after_a_death(either_pytest):
    ini = "[pytest]\naddopts = --strict-config --capture=fd -p no:cacheprovider\nfaulthandler_timeout = 1"
    run = either_pytest.write({"tests/test_it.py": DEATHS, "pytest.ini": ini}).run(**{"check-timeout": 8})
    before, segfault, exited, hang, after = own_checks(run).values()
    assert [before["status"], after["status"]] == ["passed", "passed"], run
    assert {segfault["status"], exited["status"], hang["status"]} == {"error"}
    assert "SIGSEGV" in segfault["message"]
    assert all(each in segfault["detail"] for each in ("in string_at", "in deep", "last words"))
    assert "pluggy" not in segfault["detail"]
    assert "exited with code 0" in exited["message"]
    assert hang["message"] == "no answer within 8 s"
    assert "in test_hang" in hang["detail"]
    assert (run.code, run.causes) == (1, ["test-failed"])


def test_a_file_that_cannot_be_collected_costs_only_itself(either_pytest):
    files = {
        "tests/test_a.py": "def test(:",
        "tests/test_b.py": "import ctypes; ctypes.string_at(0)",
        "tests/test_c.py": "import pytest; pytest.importorskip('nowhere')",
        "tests/test_d.py": PASSING,
    }
    run = either_pytest.write(files).run()
    assert statuses(run) == {
        "tests/test_a.py": "failed",
        "tests/test_b.py": "error",
        "tests/test_c.py": "skipped",
        "test_passes": "passed",
    }
    assert own_checks(run)["tests/test_a.py"]["message"].startswith("SyntaxError")
    assert run.code == 1


@pytest.mark.parametrize(
    ("source", "args", "said"),
    [
        ("", [], "no test was collected"),
        (PASSING, ["-k", "other"], "no test was collected"),
        (PASSING, ["--version"], "no test was collected"),
        ("import pytest\ndef test(): pytest.skip('no')", [], "every test was skipped"),
        (PASSING, ["--setup-only"], "every test was skipped"),
        (PASSING, ["--collect-only"], "1 of 1 tests did not run"),
        (PASSING, ["--bogus"], "pytest refused to start: unrecognized arguments: --bogus"),
        (PASSING, ["-k", "and and"], "pytest refused to start: Wrong expression passed to '-k'"),
    ],
)
def test_a_session_that_shows_nothing_is_no_answer(project, source, args, said):
    run = project.write({"tests/test_it.py": source}).run(pytest={"paths": "tests", "args": args})
    assert (run.code, run.causes) == (3, ["nothing-to-check"]), run
    assert said in run.cause["summary"]


@pytest.mark.parametrize(
    ("body", "args", "said"), [("assert 0", ["-x"], "stopping after 1"), ("pytest.exit('bye', 0)", [], "bye")]
)
def test_tests_left_unrun_are_missed(project, body, args, said):
    source = f"import pytest\n{PASSING}def test_stops(): {body}\ndef test_left(): pass"
    run = project.write({"tests/test_it.py": source}).run(pytest={"paths": "tests", "args": args})
    assert statuses(run) == {
        "test_passes": "passed",
        "test_stops": "failed",
        "test_left": "blocked",
        "session": "failed",
    }
    assert said in own_checks(run)["session"]["message"]
    assert (run.code, run.causes) == (1, ["test-failed", "nothing-to-check"])


@pytest.mark.parametrize(
    ("conftest", "status", "said"),
    [
        ("raise RuntimeError('at import')", "failed", "RuntimeError: at import"),
        ("def pytest_sessionfinish(): raise KeyError('late')", "failed", "KeyError: 'late'"),
        ("import os; os.abort()", "error", "SIGABRT"),
        ("def pytest_collection_modifyitems(): 1 / 0", "failed", "ZeroDivisionError"),
        ("def pytest_sessionfinish(session): session.exitstatus = 1", "failed", "exited with code 1"),
        ("import os\ndef pytest_sessionfinish(): os._exit(0)", "error", "exited with code 0"),
    ],
)
def test_a_fault_outside_the_tests_fails(project, conftest, status, said):
    run = project.write({"conftest.py": conftest, "tests/test_it.py": PASSING}).run()
    session = own_checks(run)["session"]
    assert (run.code, session["status"]) == (1, status), run
    assert said in session["message"]


@pytest.mark.parametrize(
    ("source", "cause", "summary"),
    [
        (
            "import ctypes\ndef test_op(): ctypes.CDLL('libmyop.so.3')",
            "library-missing",
            "libmyop.so.3, which tests/test_it.py::test_op needs, is missing",
        ),
        ("import deepspeed", "package-missing", "deepspeed is not installed"),
    ],
)
def test_failures_are_diagnosed(project, source, cause, summary):
    run = project.write({"tests/test_it.py": source}).run()
    assert (run.code, run.causes, run.cause["summary"]) == (1, [cause], summary)


def test_a_project_imports_as_under_plain_pytest(project):
    source = """
        import multiprocessing, pathlib, warnings, pytest
        import mine
        from helper import ANSWER

        @pytest.mark.parametrize("file", [__file__], ids=str)
        def test_it(file, pytestconfig):
            assert pathlib.Path("pyproject.toml").exists()
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.apply(mine.answer) == ANSWER
    """
    options = "[tool.pytest.ini_options]\naddopts = '-n 2 -ra'\nfilterwarnings = ['error']"
    files = {"mine.py": "def answer(): return 42", "tests/helper.py": "ANSWER = 42"}
    run = project.write({**files, "tests/test_it.py": source, "pyproject.toml": options}).run()
    assert (run.code, list(own_checks(run))) == (0, ["tests/test_it.py::test_it[tests/test_it.py]"]), run


WAITS = """
    import pathlib, time

    def test_waits(tmp_path):
        (tmp_path / "locked").mkdir(0)
        pathlib.Path("started").touch()
        time.sleep(600)
"""


def test_a_deadline_leaves_no_folder(project):
    run = project.write({"tests/test_it.py": WAITS}).run(timeout=10)
    assert (project.root / "started").exists()
    assert (run.code, run.causes) == (1, ["deadline"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_leaves_no_folder(project, number):
    matrix = project.write({"tests/test_it.py": WAITS}).matrix(env={"TMPDIR": str(project.temporary)})
    with subprocess.Popen([*cli.COMMAND, matrix], cwd=project.root) as process:
        try:
            eventually((project.root / "started").exists, within=60)
            assert any(project.temporary.iterdir())
        finally:
            process.send_signal(number)
    eventually(lambda: not any(project.temporary.iterdir()))
