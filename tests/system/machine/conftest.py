import pytest

from tests.support import sim
from tests.support.host import Host


@pytest.fixture(params=sim.ACCELERATORS)
def vendor(request):
    return request.param


@pytest.fixture
def host(tmp_path):
    """Bare metal, with no GPU yet."""
    return Host(tmp_path)


@pytest.fixture
def container(tmp_path):
    return Host(tmp_path, container=True)
