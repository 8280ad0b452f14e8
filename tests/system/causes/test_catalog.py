import importlib
import pkgutil

import pytest

from gpu_validate.judge import causes
from gpu_validate.judge.causes.catalog import SUBJECTS
from gpu_validate.judge.causes.rule import Rule
from tests.support import cli, sim


def test_every_rule_has_one_rank():
    found = pkgutil.walk_packages(causes.__path__, f"{causes.__name__}.")
    values = (value for each in found for value in vars(importlib.import_module(each.name)).values())
    defined = {value.id for value in values if isinstance(value, Rule)}
    assert sorted(rule.id for rules in SUBJECTS.values() for rule in rules) == sorted(defined)


@pytest.mark.tier("toolchains")
def test_the_verdict_needs_no_docstring_and_no_assert(tmp_path):
    throttled = sim.Machine("cuda", [sim.Gpu(clock_reasons=[0x40])])
    command = ("--accelerator=cuda", "--framework=none", "--suite=health", "--strict")
    for level in ("", "2"):
        run = cli.run(tmp_path, *command, env={**throttled.env(), "PYTHONOPTIMIZE": level})
        assert (run.code, run.causes) == (1, ["thermal-throttle"]), run
