import importlib
import os
from functools import cache
from unittest import mock

import pytest

from gpu_validate_suites.checks.kit import registry
from gpu_validate_suites.checks.kit.meter import Meter


@cache
def _backend(name):
    with mock.patch.dict(os.environ):  # loading hides the GPUs, which later tests must not inherit
        module = importlib.import_module(f"gpu_validate_suites.backends.{name}")
        return module.load("cpu", lambda facts: None)


@pytest.fixture
def backend():
    """The real back end of that name, in this process."""
    return _backend


@pytest.fixture
def run_check():
    """Run a check on the CPU, as a worker would: once for each of its cases, or with the given arguments."""

    def run(name, framework, **arguments):
        (check,) = (each for each in registry.checks_of(name.partition(".")[0]) if each.name == name)
        loaded = _backend(framework)
        subjects = {"backend": [loaded], "pair": [loaded.host] * 2}.get(check.per, [loaded.host])
        cases = registry.cases([check._replace(per="backend")], framework, [])
        if "meter" in check.function.__annotations__:
            arguments["meter"] = arguments.get("meter") or Meter(0, {}, None, lambda share: None)
        for case in cases:
            if all(case.arguments.get(key, value) == value for key, value in arguments.items()):
                check.function(*subjects, **{**case.arguments, **arguments})

    return run
