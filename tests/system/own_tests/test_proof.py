"""Own tests prove the product as it is installed, and one that could not run is no skip."""

import json

import pytest

from tests.support import cli, sim, tiers
from tests.support.envs import Env
from tests.system.own_tests.project import PASSING, own_checks, statuses

WHERE = "import mypkg\ndef test_it(): assert mypkg.WHERE == 'installed'\n"


@pytest.fixture(params=["local", "launcher"])
def place(request):
    return {"launcher": ["env"]} if request.param == "launcher" else {}


@pytest.fixture
def installed(project, bare):
    bare.add_distribution("mypkg", "1.0", {"mypkg/__init__.py": "WHERE = 'installed'"})
    project.python = bare.python
    return project.write({"mypkg/__init__.py": "WHERE = 'checkout'", "mypkg/left_out.py": ""})


@pytest.mark.parametrize(
    ("files", "paths"),
    [
        ({"tests/__init__.py": "", "tests/test_it.py": WHERE}, "tests"),
        ({"conftest.py": "import mypkg", "tests/test_it.py": WHERE}, "tests"),
        ({"pytest.ini": "[pytest]\npythonpath = .", "tests/test_it.py": WHERE}, "tests"),
        ({"test_it.py": WHERE}, "."),
        (
            {
                "mypkg/tests/__init__.py": "",
                "mypkg/tests/help.py": "",
                "mypkg/tests/test_it.py": f"from . import help\n{WHERE}",
            },
            "mypkg/tests",
        ),
        ({"mypkg/test_it.py": WHERE}, "mypkg"),
    ],
    ids=[
        "a package of tests",
        "a root conftest",
        "pythonpath",
        "flat",
        "tests in the package",
        "a test in it",
    ],
)
def test_the_installed_copy_is_tested(installed, place, files, paths):
    run = installed.write(files).run(pytest=paths, **place)
    assert (run.code, statuses(run)) == (0, {"test_it": "passed"}), run


def test_a_module_that_the_wheel_left_out_is_missed_in_a_child_too(installed):
    source = """
        import importlib, multiprocessing

        def load(): importlib.import_module("mypkg.left_out")
        def test_here(): load()
        def test_in_a_child():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(load)
    """
    run = installed.write({"tests/__init__.py": "", "tests/test_it.py": source}).run()
    assert {check["message"] for check in own_checks(run).values()} == {
        "ModuleNotFoundError: No module named 'mypkg.left_out'"
    }


def test_the_checkout_never_passes_for_the_product_under_importlib(installed):
    files = {"mypkg/tests/__init__.py": "", "mypkg/tests/test_it.py": "import mypkg.left_out\n" + PASSING}
    run = installed.write(files).run(pytest={"paths": "mypkg/tests", "args": "--import-mode=importlib"})
    assert run.code in (1, 3), run


def test_a_helper_wins_over_a_namesake_and_the_module_under_test_does_not(installed, bare):
    bare.add_distribution(
        "stray", "1", dict.fromkeys(["utils.py", "model.py", "tests/__init__.py"], "WHERE = 'theirs'")
    )
    source = "import model, utils\ndef test_it(): assert (model.WHERE, utils.WHERE) == ('theirs', 'ours')"
    files = dict.fromkeys(["tests/utils.py", "tests/model.py"], "WHERE = 'ours'") | {
        "tests/test_model.py": source
    }
    assert installed.write(files).run().code == 0


@pytest.mark.parametrize(
    "files",
    [
        {"mypkg/tests/__init__.py": "", "mypkg/tests/test_it.py": PASSING},
        {"pyproject.toml": '[project]\nname = "MyPkg"', "mypkg/test_it.py": PASSING},
    ],
    ids=["it holds the tests", "the project builds it"],
)
def test_a_product_that_is_not_installed_at_all(project, bare, place, files):
    project.python = bare.python
    run = project.write({"mypkg/__init__.py": "", **files}).run(pytest="mypkg", **place)
    expected = (3, ["nothing-to-check"], []) if place else (0, [], ["checkout-tested"])
    assert (run.code, run.causes, run.warnings) == expected, run


def test_doctests_run_in_the_installed_copy(installed, bare):
    source = '"""\n>>> WHERE\n\'installed\'\n"""\nWHERE = {!r}'
    bare.write("mypkg/__init__.py", source.format("installed"))
    installed.write({"mypkg/__init__.py": source.format("checkout")})
    (installed.root / "mypkg/left_out.py").unlink()
    assert installed.run(pytest={"paths": "mypkg", "args": "--doctest-modules"}).code == 0


def test_a_stray_installed_folder_of_examples_does_not_win_and_a_namesake_is_named(installed, bare):
    bare.add_distribution("stray", "1", {"examples/__init__.py": "", "utils.py": ""})
    files = {"conftest.py": "", "examples/__init__.py": "", "examples/train.py": "", "utils.py": "ours = 1"}
    source = "def test_a(): import examples.train\ndef test_b(): from utils import ours"
    run = installed.write({**files, "tests/test_it.py": source}).run()
    assert statuses(run) == {"test_a": "passed", "test_b": "failed"}
    assert run.cause["evidence"] == [f"utils is {bare.site}/utils.py, not the project's"]


@pytest.mark.tier("docker")
def test_the_images_own_code_is_tested(project, engine, images):
    image = images.derive("test/app", files={"/app/model.py": "ANSWER = 41"}, changes=["WORKDIR /app"])
    project.write(
        {"model.py": "ANSWER = 42", "test_model.py": "import model\ndef test(): assert model.ANSWER == 42"}
    )
    run = project.run(engine.env, image=image, python=None, pytest=["."], expect={"imports": "model"})
    assert (run.code, run.causes) == (1, ["test-failed"]), run
    assert "41 == 42" in run.cause["summary"]
    run = project.run(engine.env, image=images.base, python=None, pytest=["."])
    assert (run.code, "the target has no model" in run.cause["summary"]) == (3, True), run


@pytest.mark.parametrize("name", ["packaging", "pluggy", "pygments", "iniconfig", "py"])
def test_our_pytest_lends_the_product_nothing(installed, bare, name):
    bare.add_distribution("needy", "1", {"needy.py": f"import {name}"})
    run = installed.write({"tests/test_it.py": "def test_it(): import needy"}).run()
    assert (run.code, run.cause["summary"]) == (1, f"{name}, which needy needs, is not installed")


COULD_NOT_RUN = """
    import unittest, pytest

    async def test_async(): assert False

    class Old(unittest.TestCase):
        def test_subtests(self):
            for number in (1, 2):
                with self.subTest(number):
                    if number == 1:
                        self.skipTest("not this one")
                    self.fail("this one")

    def test_cannot_load(): pytest.importorskip("unloadable", reason="optional")
    def test_lacks_a_dependency(): pytest.importorskip("needy")
    def test_absent(): pytest.importorskip("absent")
    def test_optional_part(): pytest.importorskip("fine.backend")
    def test_fine(): pytest.importorskip("fine")
"""


@pytest.mark.parametrize("python", [None, pytest.param("3.8", marks=pytest.mark.tier("pythons"))])
def test_what_could_not_run_fails_under_any_pytest_that_we_send(project, bare, tmp_path, python):
    project.python = tiers.python(python) if python else bare.python
    files = {
        "unloadable.py": "raise ImportError('libop.so: cannot open shared object file')",
        "needy.py": "import absent",
    }
    files |= {
        "fine/__init__.py": "",
        "fine/backend.py": "import absent",
        "pytest.ini": "[pytest]\naddopts = -n auto --dist=load",
    }
    run = project.write({**files, "tests/test_it.py": COULD_NOT_RUN}).run()
    failed = ("test_async", "test_subtests", "test_cannot_load", "test_lacks_a_dependency")
    others = {"test_absent": "skipped", "test_optional_part": "skipped", "test_fine": "passed"}
    assert statuses(run) == dict.fromkeys(failed, "failed") | others, run
    assert run.target["facts"]["pytest"]["version"] == ("8.3.5" if python else pytest.__version__)


def test_a_listed_path_with_no_test(project):
    run = project.write({"tests/test_it.py": PASSING, "smoke/check_it.py": PASSING}).run(
        pytest=["tests", "smoke"]
    )
    assert (run.code, run.cause["summary"]) == (3, "no test was collected from smoke")


def test_the_tests_of_an_installed_package(installed, bare, place):
    bare.add_distribution("shipped", "1", {"shipped/__init__.py": "", "shipped/test_it.py": PASSING})
    run = installed.run(pytest={"args": ["--pyargs", "shipped"]}, **place)
    assert (run.code, statuses(run)) == (0, {"test_passes": "passed"}), run


@pytest.mark.tier("toolchains")
@pytest.mark.parametrize(
    ("more", "warned"),
    [("", True), ("@pytest.mark.requires(gpus=1)\ndef test_on_the_gpu(): pass", False)],
    ids=["none ran", "one ran"],
)
def test_gpu_tests_that_all_skip_are_a_warning(project, bare, more, warned):
    source = f"import pytest\n{PASSING}def test_op(): pytest.skip('needs Hopper')\n{more}"
    project.python = bare.python
    run = project.write({"tests/test_it.py": source}).run(sim.Machine().env(), accelerator="cuda")
    assert (run.code, run.warnings) == (0, ["tests-skipped"] * warned), run
    assert ("1 skipped: needs Hopper" in run.stdout) == warned


def test_deselected_tests_are_counted(project):
    project.write({"tests/test_it.py": f"{PASSING}def test_a(): assert 0\ndef test_b(): assert 0"})
    by_the_shell = project.run({"PYTEST_ADDOPTS": "-k passes"})
    assert (by_the_shell.code, by_the_shell.warnings) == (0, ["tests-skipped"])
    on_purpose = project.run(pytest={"paths": "tests", "args": "-k passes"})
    assert (on_purpose.warnings, "2 deselected" in on_purpose.stdout) == ([], True), on_purpose


@pytest.mark.parametrize("waiver", [{"cause": "test-failed"}, {"check": "pytest.*"}, {"cause": "*"}])
@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"conftest.py": "raise KeyError"}, 1),
        ({"conftest.py": "import pytest\n@pytest.fixture(autouse=True)\ndef it(): raise KeyError"}, 1),
        ({"tests/test_more.py": "raise KeyError"}, 1),
        ({"tests/test_more.py": "def test(): raise KeyError"}, 0),
    ],
    ids=["conftest", "every setup", "a file", "a test"],
)
def test_a_waiver_excuses_a_test_that_ran_and_none_that_did_not(project, waiver, files, code):
    path = project.write({"tests/test_it.py": PASSING, **files}).matrix()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"waivers": [waiver | {"reason": "known"}]}))
    run = cli.run(project.root, path)
    assert (run.code, run.warnings) == (code, ["waiver-refused"] * code), run


@pytest.mark.tier("wheels")
def test_a_plug_in_that_fails_the_session_is_quoted(project, tmp_path):
    env = Env(tmp_path)
    env.pip_install("pytest-cov", "coverage")
    project.python = env.python
    files = {"mine.py": "def unused():\n    return 1", "tests/test_it.py": f"import mine\n{PASSING}"}
    run = project.write(files).run(pytest={"paths": "tests", "args": "--cov=mine --cov-fail-under=100"})
    assert (run.code, "Required test coverage of 100% not reached" in run.cause["summary"]) == (1, True), run


@pytest.mark.tier("namespaces")
@pytest.mark.parametrize(("also", "code", "causes"), [("", 0, []), ("/dev/shm", 3, ["out-of-resources"])])
def test_a_tiny_temporary_folder_is_no_failed_test(installed, also, code, causes):
    mounts = f'for it in "$TMPDIR" {also}; do mount -t tmpfs -o size=1m none "$it"; done; exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-ec", mounts, "sh"]
    run = installed.write({"tests/test_it.py": PASSING}).run(prefix=prefix)
    assert (run.code, run.causes) == (code, causes), run


@pytest.mark.parametrize("failing", [1, 2])
@pytest.mark.parametrize("options", [[], ["-q"]], ids=["by default", "quiet"])
def test_a_failed_test_is_named_once(project, options, failing):
    source = "".join(f"def test_{number}(): assert 0\n" for number in range(failing))
    run = cli.run(project.root, project.write({"tests/test_it.py": source + PASSING}).matrix(), *options)
    assert [run.stdout.count(f"::test_{number}") for number in range(failing)] == [1] * failing, run
    assert "test-failed (your tests)" in run.stdout
    assert "exercised only your own tests; no GPU was exercised" in run.stdout
