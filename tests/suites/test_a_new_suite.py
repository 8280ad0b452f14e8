"""A suite is one file and one line in the table, as docs/architecture.md says."""

import shutil

import pytest

from tests.support import cli, sim
from tests.support.tiers import ROOT

TOY = """
from gpu_validate_suites.contract.outcomes import Failed
from gpu_validate_suites.checks.kit.registry import check


@check(backends=["native"], per="gpu")
def answers(device):
    if device.name == "cuda:1":
        raise Failed("it does not")
"""


@pytest.mark.tier("toolchains")
@pytest.mark.parametrize("runs", ["shared", "alone"])
def test_it_joins_its_level_and_can_fail_a_run(tmp_path, runs):
    suites = shutil.copytree(ROOT / "suites", tmp_path / "suites") / "gpu_validate_suites"
    (suites / "checks/toy.py").write_text(TOY)
    table = (suites / "contract/suites.py").read_text()
    (suites / "contract/suites.py").write_text(
        table.replace("SUITES = {", f'SUITES = {{"toy": Suite("quick", "kernels", "{runs}"),')
    )
    env = {**sim.Machine(gpus=2).env(), "PYTHONPATH": str(suites.parent)}
    run = cli.run(tmp_path, "--accelerator=cuda", "--framework=none", env=env)
    statuses = [run.checks[f"toy.answers[native,cuda:{index}]"]["status"] for index in range(2)]
    assert (run.code, statuses) == (1, ["passed", "failed"]), run
