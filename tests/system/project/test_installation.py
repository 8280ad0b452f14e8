"""Each way of installing gives a program that does the main job, far from the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import sim, tiers
from tests.support.envs import Env

pytestmark = pytest.mark.tier("pythons", "toolchains", "frameworks")


def call(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A repository of what git would track, and the sdist and the wheel that are built from it."""
    folder = tmp_path_factory.mktemp("sources")
    listed = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=tiers.ROOT, text=True
    )
    for name in filter(lambda name: (tiers.ROOT / name).is_file(), listed.splitlines()):
        (folder / "repository" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(tiers.ROOT / name, folder / "repository" / name)
    git = ("git", "-C", folder / "repository", "-c", "user.name=test", "-c", "user.email=test@localhost")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        call(*git, *arguments)
    call(
        tiers.tool("uv"),
        "build",
        "--quiet",
        "--python",
        sys.executable,
        "--out-dir",
        folder,
        folder / "repository",
    )
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{(folder / 'repository').as_uri()}"}


def with_pip(source, python, folder):
    call(python, "-m", "venv", folder)
    call(folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", source)
    return folder / "bin/gpu-validate"


def with_uv_tool(source, python, folder):
    env = {**os.environ, "UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    call(tiers.tool("uv"), "tool", "install", "--quiet", "--python", python, source, env=env)
    return folder / "bin/gpu-validate"


@pytest.mark.parametrize(
    ("source", "install", "version"),
    [("wheel", with_pip, "3.10"), ("sdist", with_uv_tool, "3.13"), ("git", with_uv_tool, "3.10")],
)
def test_an_installation_runs_kernels_own_tests_and_every_writer(tmp_path, sources, source, install, version):
    program = install(sources[source], tiers.python(version), tmp_path / "installed")
    (tmp_path / "test_own.py").write_text("def test_sum(): assert 1 + 1 == 2\n")
    bare = Env(tmp_path / "bare", layered=False).python
    (tmp_path / "matrix.yaml").write_text(
        f"""
        version: 1
        targets:
          found-on-path: {{accelerator: cpu, frameworks: torch}}
          kernels: {{accelerator: cuda, python: "{bare}", pytest: test_own.py}}
        """
    )
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    call(program, "matrix.yaml", cwd=tmp_path, env={**os.environ, **sim.Machine("cuda").env(), "PATH": path})
    on_path, kernels = json.loads((tmp_path / "gpu-validate-results/report.json").read_text())["targets"]
    assert (on_path["devices"], kernels["devices"]) == (["cpu"], ["cuda:0"])
    assert on_path["python"].startswith(sys.prefix)
    assert "pytest.test_own.py::test_sum" in (tmp_path / "gpu-validate-results/report.html").read_text()
