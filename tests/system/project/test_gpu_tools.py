"""The tools for a real GPU, as far as a simulated one can take them."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import sim, tiers


def test_the_benchmark_compares_the_scan_with_a_copy(tmp_path, accelerator):
    command = [sys.executable, tiers.ROOT / "benchmarks/kernels.py", "--accelerator", accelerator]
    (tmp_path / "torch.py").write_text(
        "class cuda:\n    is_available = bool"
    )  # as with a CPU build, but quicker
    env = os.environ | sim.Machine(accelerator).env() | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([*command, "--gibibytes", "0.001", "--json", tmp_path / "out.json"], env=env, check=True)
    written = json.loads((tmp_path / "out.json").read_text())
    assert [name for name, rate in written["burn"].items() if rate > 0] == ["float32", "tensor"]
    results = written["results"]
    assert list(results) == ["float16", "bfloat16", "float32", "float64"]
    rates = results["float32"]["GB/s"]
    assert rates["copy"] == pytest.approx(sim.Gpu.memory_rate, rel=1e-3)
    assert results["float32"]["scan_over"] == {"copy": rates["scan"] / rates["copy"]}
