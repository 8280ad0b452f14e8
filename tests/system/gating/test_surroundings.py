"""The target is judged, and not the folder or the environment that the runner was started in."""

import json
import sys

import pytest

from gpu_validate.launch import users_python
from tests.support.cli import run, run_matrix
from tests.support.envs import Env

BARE = ("--accelerator", "cpu", "--framework", "none")
CHECKOUT = {
    "mypkg/__init__.py": "",
    "mypkg.egg-info/PKG-INFO": "Name: mypkg\nVersion: 2.0\n",
    "helper.py": "",
}


@pytest.fixture
def env(tmp_path):
    return Env(tmp_path, layered=False)


@pytest.fixture
def checkout(tmp_path):
    for name, text in CHECKOUT.items():
        (tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "checkout" / name).write_text(text)
    return tmp_path / "checkout"


def validate(checkout, env, expect, **keys):
    target = {"accelerator": "cpu", "frameworks": [], "python": str(env.python), "expect": expect, **keys}
    return run_matrix(checkout, json.dumps({"targets": {"it": target}}))


@pytest.mark.parametrize("keys", [{}, {"launcher": ["env"]}], ids=["local", "a launcher that stays here"])
def test_a_checkout_is_not_installed(checkout, env, keys):
    result = validate(checkout, env, {"packages": ["mypkg>=2"]}, **keys)
    assert (result.code, result.causes) == (1, ["package-missing"])
    assert "only in the working folder" in result.cause["evidence"][-1]


def test_it_does_not_hide_a_broken_install_and_is_not_blamed_for_one(checkout, env):
    env.add_distribution("mypkg", "1.0", {"mypkg/__init__.py": "from mypkg import _C"})
    result = validate(checkout, env, {"packages": ["mypkg>=2"]})
    assert (result.code, result.causes) == (1, ["unknown"]), result


def test_it_does_not_supply_what_a_wheel_left_out(checkout, env):
    env.add_distribution("mypkg", "2.0", {"mypkg/__init__.py": "import helper"})
    assert validate(checkout, env, {"packages": ["mypkg"]}).causes == ["package-missing"]


def test_a_script_is_imported_where_it_lies_unless_the_folder_builds_a_package(tmp_path, checkout, env):
    (tmp_path / "helper.py").touch()
    assert [validate(folder, env, {"imports": ["helper"]}).code for folder in (tmp_path, checkout)] == [0, 1]


def test_a_good_wheel_passes_beside_it(checkout, env):
    env.add_distribution("mypkg", "2.0", {"mypkg/__init__.py": "", "mypkg/_C.py": ""})
    assert validate(checkout, env, {"packages": ["mypkg>=2"], "imports": ["mypkg._C"]}).code == 0


def test_an_editable_install_counts(checkout, env):
    env.add_distribution("mypkg", "2.0", {"mypkg.pth": f"{checkout}\n"})
    assert validate(checkout, env, {"packages": ["mypkg>=2"], "imports": ["mypkg"]}).code == 0


def test_a_file_that_hides_a_package_is_still_named(checkout, env):
    env.add_distribution("numpy", "2.0", {"numpy/__init__.py": ""})
    (checkout / "numpy.py").touch()
    assert validate(checkout, env, {"packages": ["numpy"]}).causes == ["module-shadowed"]


@pytest.mark.parametrize("how", ["VIRTUAL_ENV", "CONDA_PREFIX", ".venv", "--python FOLDER", "--python env"])
def test_the_users_environment_comes_before_the_tools(tmp_path, env, how):
    variables = {how: str(env.root)} if how.isupper() else {}
    options = ["--python", env.root if "FOLDER" in how else "env"] if how.startswith("--") else []
    if how == ".venv":
        (tmp_path / ".venv").symlink_to(env.root)
    result = run(tmp_path, *BARE, "--require", "pydantic", *options, env=variables)
    assert (result.code, result.causes) == (1, ["package-missing"]), result


def test_an_active_environment_that_is_gone_is_not_passed_over(tmp_path):
    result = run(tmp_path, *BARE, "--require", "pip", env={"VIRTUAL_ENV": str(tmp_path / "gone")})
    assert (result.code, result.causes) == (3, ["python-missing"])


def test_the_environment_that_uvx_puts_on_path_is_passed_over(tmp_path, env, monkeypatch):
    ours = Env(tmp_path / "uv/archive-v0/x", layered=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "prefix", str(ours.root))
    monkeypatch.setattr(sys, "executable", str(ours.python))
    monkeypatch.setattr(users_python, "_we_have_a_framework", lambda: False)
    monkeypatch.setenv("PATH", f"{ours.python.parent}:{env.python.parent}")
    assert users_python.find() == str(env.python.with_name("python3"))


def test_the_folder_of_an_environment_behind_a_launcher(checkout, env):
    result = validate(checkout, env, {"imports": ["json"]}, launcher=["env"], python=str(env.root))
    assert (result.code, result.target["python"]) == (0, str(env.python))
