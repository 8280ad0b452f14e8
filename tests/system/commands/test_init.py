import pytest
import yaml

from tests.support import sim
from tests.support.cli import run
from tests.support.envs import Env


@pytest.mark.tier("frameworks")
def test_it_pins_an_environment_which_then_passes(tmp_path):
    env = Env(tmp_path)
    assert (
        run(tmp_path, "init", "--python", env.python, "--framework", "torch", "--accelerator", "cpu").code
        == 0
    )
    target = yaml.safe_load((tmp_path / "matrix.yaml").read_text())["targets"]["local"]
    assert (target["python"], target["expect"]["packages"]) == ("./env/bin/python", ["torch==2.13.0"])
    assert run(tmp_path, "matrix.yaml", "--suite", "versions").code == 0


@pytest.mark.tier("toolchains")
def test_it_pins_the_gpus_and_the_pin_can_fail(tmp_path):
    machine = sim.Machine("cuda", [sim.Gpu(model="NVIDIA H100 [PCIe]", memory=80 << 30)] * 2).env()
    assert run(tmp_path, "init", "--accelerator", "cuda", "--framework", "none", env=machine).code == 0
    assert run(tmp_path, "matrix.yaml", env=machine).code == 0
    smaller = run(tmp_path, "matrix.yaml", env=sim.Machine("cuda").env())
    assert {
        "devices.expect[gpus]",
        "devices.expect[gpu-name]",
        "devices.expect[gpu-memory]",
    } <= smaller.having("failed", "blocked")


def test_it_replaces_no_file_and_pins_nothing_that_fails(tmp_path):
    (tmp_path / "matrix.yaml").write_text("mine")
    assert run(tmp_path, "init").code == 2
    assert (
        run(
            tmp_path,
            "init",
            "--force",
            "--python",
            Env(tmp_path, layered=False).python,
            "--accelerator",
            "cpu",
        ).code
        == 3
    )
    assert (tmp_path / "matrix.yaml").read_text() == "mine"
