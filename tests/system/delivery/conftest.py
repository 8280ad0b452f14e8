import pytest

from tests.system.delivery.checkout import copy_to


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    return copy_to(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="session")
def tool_cache(tmp_path_factory):
    """As on a self-hosted runner, the first job installs the Action and the others reuse it."""
    return tmp_path_factory.mktemp("tool-cache")
