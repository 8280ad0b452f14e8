"""The pytest plug-in: the `torch_device` fixture and the `requires` marker.

Every pytest run loads this file, so the rest is imported only by the tests that use it.
"""

from __future__ import annotations

from typing import Any

import pytest

ACCELERATORS = ("cuda", "rocm", "gpu", "cpu", "mps", "xpu", "mlu")
DEVICE_PARAMETER = "_torch_device_name"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpu-validate")
    group.addoption(
        "--require-accelerator",
        action="store_true",
        help="with no accelerator, fail the tests that use `torch_device` or require one, rather than skip",
    )
    group.addoption(
        "--use-accelerator",
        choices=[*ACCELERATORS, "auto"],
        default="auto",
        help="the only kind of accelerator that `torch_device` and `requires` see; cpu hides them all",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "requires(*packages, gpus=0, accelerator=None): skip unless the packages are installed at those "
        "versions and the GPUs are there. A package whose import raises fails the test.",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if DEVICE_PARAMETER in metafunc.fixturenames:
        from gpu_validate_suites.plugin import devices

        metafunc.parametrize(DEVICE_PARAMETER, devices.parameters(metafunc.config), indirect=True)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if marks := list(item.iter_markers("requires")):
        from gpu_validate_suites.plugin import requires

        requires.enforce(marks, item.config)


# The parameter has a fixture of its own so that a project's own `torch_device` replaces ours whole.
@pytest.fixture
def _torch_device_name(request: pytest.FixtureRequest) -> str:
    if not hasattr(request, "param"):
        pytest.fail("torch_device must be an argument of a test function or of a fixture", pytrace=False)
    return str(request.param)


@pytest.fixture
def torch_device(_torch_device_name: str, pytestconfig: pytest.Config) -> Any:
    """A torch.device. The test runs once on the CPU and once on each device of the accelerator."""
    from gpu_validate_suites.plugin import devices

    return devices.torch_device(_torch_device_name, pytestconfig)
