import sys

import pytest

from tests.support.envs import Env
from tests.system.own_tests.project import Project


@pytest.fixture
def project(tmp_path):
    """Its target has pytest, and gpu-validate too."""
    return Project(tmp_path, sys.executable)


@pytest.fixture
def bare(tmp_path):
    """An environment with nothing in it."""
    return Env(tmp_path, layered=False)


@pytest.fixture(params=["their pytest", "our pytest"])
def either_pytest(request, project):
    if request.param == "our pytest":
        project.python = request.getfixturevalue("bare").python
    return project
