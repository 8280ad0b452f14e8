"""The suites catch a bug in the kernels or in the waiting. If they did not, a green run would mean little."""

import pytest

from gpu_validate_suites.backends.native import kernels
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.contract.outcomes import Mismatch
from tests.support import sim
from tests.unit.checks.running import failures

pytestmark = pytest.mark.tier("toolchains")

BUGS = {
    "skipped tail": (
        "finite",
        "if (tail + this_thread() < count) method.look(data[tail + this_thread()]);",
        "(void)tail;",
    ),
    "skipped chunks": (
        "finite",
        "for (; at < count; at += stride) {",
        "for (; at + stride < count; at += stride) {",
    ),
    "no barrier after clearing": ("finite", "__syncthreads();  // cleared", ""),
    "no barrier after gathering": ("finite", "__syncthreads();  // gathered", ""),
    "infinity taken for NaN": ("finite", "from_inf - F::EACH;", "from_inf;"),
    "no barrier after loading": ("stress", "__syncthreads();  // loaded", ""),
    "no barrier after using": ("stress", "__syncthreads();  // used", ""),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_in_a_kernel_is_caught(boot, bug):
    suite, right, wrong = BUGS[bug]
    source = kernels.source().decode()
    assert source.count(right) == 1
    _, failure = next(failures(boot("cuda", kernel_source=source.replace(right, wrong)), suite))
    assert isinstance(failure, Mismatch)


@pytest.mark.parametrize("suite", ["devices", "scatter", "finite"])
def test_a_missing_wait_is_caught(boot, accelerator, monkeypatch, suite):
    backend = boot(accelerator)
    with monkeypatch.context() as patch:
        patch.setattr(Context, "wait", lambda self: None)
        for copy in ("copy_in", "copy_out"):  # they run in the end, at close, and their memory must last
            patch.setattr(Context, copy, _keeping(getattr(Context, copy), backend))
        _, failure = next(failures(backend, suite))
    assert isinstance(failure, Mismatch)


def _keeping(copy, keeper):
    def keep(self, *buffers):
        vars(keeper).setdefault("kept", []).append(buffers)
        copy(self, *buffers)

    return keep


def test_the_same_suites_pass_without_the_bugs(boot, accelerator):
    backend = boot(accelerator, sim.Gpu(), sim.Gpu(multiprocessors=3))
    assert list(failures(backend, "devices", "scatter", "finite", "stress")) == []
