"""What travels to a target that does not share our files, and which pytest runs it there."""

import io
import os
import subprocess
import zipfile

import pytest

from gpu_validate import UsageError
from gpu_validate.launch import bundle
from gpu_validate.launch.own_tests import selection, sending
from gpu_validate.matrix.load import load
from tests.support import tiers
from tests.support.envs import Env
from tests.system.own_tests.project import PASSING, own_checks, statuses

ELSEWHERE = {"launcher": ["env"]}
TREE = """
    .env .git/config README.md conftest.py pyproject.toml mine/__init__.py mine/tests/test_inner.py
    tests/__init__.py tests/conftest.py tests/helpers.py tests/data/a.json tests/test_other.py
    tests/cpu/test_cpu.py tests/cpu/big.bin tests/gpu/test_gpu.py tests/gpu/b.bin tests/gpu/.env
    tests/gpu/__pycache__/x.pyc tests/gpu/env/pyvenv.cfg tests/gpu/.pytest_cache/v
"""
ALWAYS = {"conftest.py", "pyproject.toml"}
PACKAGE = ALWAYS | {"tests/__init__.py", "tests/conftest.py", "tests/gpu/test_gpu.py", "tests/gpu/b.bin"}


def sent(project, **keys):
    (target,) = load(project.matrix(**keys)).targets
    archive = sending.added_to(bundle.suites(compress=False), target, sending.select(target))
    names = zipfile.ZipFile(io.BytesIO(archive)).namelist()
    return {
        name.removeprefix("project/") for name in names if name.startswith("project/") and name[-1] != "/"
    }


@pytest.mark.parametrize(
    ("tests", "files"),
    [
        (["tests/gpu"], PACKAGE | {"tests/helpers.py", "tests/data/a.json"}),
        (["tests/gpu/test_gpu.py"], PACKAGE | {"tests/helpers.py", "tests/data/a.json"}),
        ({"paths": "tests/gpu", "data": []}, PACKAGE),
        ({"paths": "tests/gpu", "data": [".env", "README.md"]}, PACKAGE | {".env", "README.md"}),
        (["mine/tests"], ALWAYS | {"mine/tests/test_inner.py"}),
    ],
)
def test_tests_travel_with_what_they_need(project, tests, files):
    assert sent(project.write(dict.fromkeys(TREE.split(), "")), pytest=tests, **ELSEWHERE) == files


def test_nothing_travels_to_where_the_files_are(project):
    project.write({"tests/test_it.py": ""})
    assert sent(project) == set()
    (target,) = load(project.matrix(slurm=2)).targets
    assert sending.added_to(b"suites", target, sending.select(target)) == b"suites"
    assert sending.request(target)["root"] == str(project.root)


def test_the_project_begins_at_its_configuration(project):
    project.write({"gpu/test_it.py": "", "../setup.cfg": "[tool:pytest]", "../conftest.py": ""})
    assert sent(project, pytest="gpu", **ELSEWHERE) == {"setup.cfg", "conftest.py", "project/gpu/test_it.py"}
    (project.root / ".git").mkdir()
    assert sent(project, pytest="gpu", **ELSEWHERE) == {"gpu/test_it.py"}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs POSIX")
def test_odd_files_do_no_harm(project):
    tests = project.write({"tests/test_it.py": "", "shared.json": ""}).root / "tests"
    os.mkfifo(tests / "pipe")
    os.utime(tests / "test_it.py", (0, 0))
    for name, destination in {"circle": ".", "dangling": "nowhere", "link.json": "../shared.json"}.items():
        (tests / name).symlink_to(destination)
    assert sent(project, **ELSEWHERE) == {"tests/test_it.py", "tests/link.json"}
    (tests / os.fsdecode(b"\xff")).touch()
    with pytest.raises(UsageError, match="not UTF-8"):
        sent(project, **ELSEWHERE)


def test_too_much_is_refused_before_the_run(project):
    project.write({"tests/gpu/test_it.py": PASSING, "tests/weights/big.bin": ""})
    os.truncate(project.root / "tests/weights/big.bin", selection.MAX_BYTES + 1)
    run = project.run(pytest="tests/gpu", **ELSEWHERE)
    assert run.code == 2
    assert "over the 32 MiB that can be sent, most of it in tests/weights" in " ".join(run.stderr.split())
    assert project.run(pytest={"paths": "tests/gpu", "data": []}, **ELSEWHERE).code == 0


SENT = """
    import ctypes, pathlib, subprocess, pytest
    from tests.helpers import ANSWER

    HERE = pathlib.Path(__file__).parent

    @pytest.mark.parametrize("script", [HERE / "answer.sh"], ids=str)
    def test_data(script, from_root, pytestconfig):
        assert int(subprocess.check_output(script)) == ANSWER == from_root
        assert pytestconfig.getini("xfail_strict")

    def test_crashes(): ctypes.string_at(0)
    def test_names_paths(tmp_path): raise ValueError(f"{HERE} {tmp_path}")
"""


def test_sent_tests_have_the_same_ids_and_no_temporary_path(either_pytest):
    project = either_pytest.write(
        {
            "conftest.py": "import pytest\n@pytest.fixture\ndef from_root(): return 42",
            "tox.ini": "[pytest]\nxfail_strict = true",
            "tests/helpers.py": "ANSWER = 42",
            "tests/gpu/answer.sh": "#!/bin/sh\necho 42",
            "tests/gpu/test_it.py": SENT,
        }
    )
    (project.root / "tests/gpu/answer.sh").chmod(0o755)
    here, there = (project.run(pytest="tests/gpu", **keys) for keys in ({}, ELSEWHERE))
    assert list(own_checks(here)) == list(own_checks(there))
    assert statuses(here) == statuses(there)
    assert statuses(there) == {
        "test_data[tests/gpu/answer.sh]": "passed",
        "test_crashes": "error",
        "test_names_paths": "failed",
    }
    _, crash, failure = own_checks(there).values()
    assert 'File "tests/gpu/test_it.py"' in crash["detail"]
    assert failure["message"] == "ValueError: tests/gpu <tmp>/tmp/test_names_paths0"
    assert str(project.temporary) not in str(own_checks(there))


def test_our_pytest_shadows_nothing_and_survives_plugins(project, bare):
    for name in ("pluggy", "iniconfig", "py", "tomli"):
        bare.add_distribution(name, "0.1", {f"{name}/__init__.py": "THEIRS = True"})
    plugin = {"hostile.py": "raise ImportError('needs a newer pytest')"}
    bare.add_distribution("hostile", "1", plugin, entry_points="[pytest11]\nhostile = hostile")
    source = """
        import iniconfig, pluggy, py, pytest, tomli

        @pytest.mark.requires("pluggy<1")
        def test_it(tmpdir, monkeypatch):
            assert iniconfig.THEIRS and pluggy.THEIRS and py.THEIRS and tomli.THEIRS
    """
    project.python = bare.python
    run = project.write({"tests/test_it.py": source, "pytest.ini": "[pytest]"}).run()
    assert (run.code, statuses(run)) == (0, {"test_it": "passed"}), run


def test_the_targets_own_gpu_validate_stands_back(project, tmp_path):
    env = Env(tmp_path)
    files = {"gpu_validate_suites/__init__.py": "", "gpu_validate_suites/plugin.py": "raise ImportError"}
    entry_points = "[pytest11]\ngpu_validate = gpu_validate_suites.plugin"
    env.add_distribution("gpu-validate", "0.1", files, entry_points=entry_points)
    project.python = env.python
    source = f"import pytest\n@pytest.mark.requires('pytest')\n{PASSING}"
    run = project.write({"tests/test_it.py": source, "pytest.ini": "[pytest]\nfilterwarnings = error"}).run()
    assert (run.code, statuses(run)) == (0, {"test_passes": "passed"}), run


def test_a_broken_pytest_of_the_targets_is_not_passed_over(project, bare):
    bare.add_distribution("pytest", "8.0", {"pytest/__init__.py": "import pluggy"})
    project.python = bare.python
    run = project.write({"tests/test_it.py": PASSING}).run()
    assert (run.code, run.causes) == (1, ["package-missing"])
    assert run.cause["summary"] == "pluggy, which pytest needs, is not installed"


EVERYWHERE = """
    import ctypes, pytest

    def test_crashes(): ctypes.string_at(0)
    def test_version(): assert pytest.__version__ == "{version}"
    def test_fails(): assert [1] == [2]
    def test_device(torch_device): pass

    @pytest.mark.requires("mine>=1.0")
    def test_requires(): pass
"""


@pytest.mark.tier("pythons")
@pytest.mark.parametrize(("python", "theirs"), [("3.8", None), ("3.13", None), ("3.8", "6.2.5")])
def test_old_and_new_pythons(project, tmp_path, python, theirs):
    subprocess.run([tiers.python(python), "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    project.python = tmp_path / "env/bin/python"
    if theirs:
        (site,) = tmp_path.glob("env/lib/*/site-packages")
        pip = [tiers.python(python), "-m", "pip", "install", "--quiet", "--no-compile", "--target", site]
        subprocess.run([*pip, f"pytest=={theirs}"], check=True)
    files = {
        "tests/mine.py": "__version__ = '1.2'",
        "tests/test_it.py": EVERYWHERE.format(
            version=theirs or ("8.3.5" if python == "3.8" else pytest.__version__)
        ),
        "pyproject.toml": "[tool.pytest.ini_options]\nfilterwarnings = ['error']",
    }
    run = project.write(files).run(**ELSEWHERE)
    assert statuses(run) == {
        "test_crashes": "error",
        "test_version": "passed",
        "test_fails": "failed",
        "test_device[cpu]": "skipped",
        "test_requires": "passed",
    }, run
    assert "assert [1] == [2]" in own_checks(run)["tests/test_it.py::test_fails"]["message"]


@pytest.mark.tier("slurm")
def test_slurm_nodes_use_the_shared_files_and_their_own_pytest(project, cluster, bare):
    project.write({"tests/test_it.py": f"def test_it(): assert __file__.startswith({str(project.root)!r})"})
    run = project.run(prefix=cluster.prefix, slurm=2)
    assert run.code == 0, run
    for node in run.targets["it-n1"], run.targets["it-n2"]:
        assert [check["id"] for check in node["checks"] if check["suite"] == "pytest"] == [
            "pytest.tests/test_it.py::test_it"
        ]
    project.python = bare.python
    run = project.run(prefix=cluster.prefix, slurm=1)
    assert (run.code, run.cause["summary"]) == (1, "pytest is not installed")
