"""A back end that implemented more than it declares would silently run fewer checks."""

import pytest

from gpu_validate_suites.backends.capabilities import INTERFACES
from gpu_validate_suites.backends.native.backend import Gpu, NativeBackend
from gpu_validate_suites.contract.frameworks import BACKENDS, FRAMEWORKS


def implemented_by(*classes):
    return {
        name for name, interface in INTERFACES.items() if any(issubclass(each, interface) for each in classes)
    }


@pytest.mark.tier("frameworks")
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_framework_declares_just_what_it_implements(backend, name):
    loaded = backend(name)
    assert implemented_by(type(loaded), type(loaded.host)) == INTERFACES.keys() & BACKENDS[name]


def test_so_does_the_native_back_end():
    assert implemented_by(NativeBackend, Gpu) == INTERFACES.keys() & BACKENDS["native"]
