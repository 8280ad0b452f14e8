"""What loading the pytest plug-in costs, beside what importing pytest itself does.

Each round is a fresh interpreter that imports pytest, then imports and registers the plug-in.
"""

import statistics
import subprocess
import sys

ROUNDS = 21
BUDGET = 0.030

ROUND = """
import sys, time

started = time.perf_counter()
import pytest
from _pytest.config import get_config

config = get_config()
ready = time.perf_counter()
config.pluginmanager.import_plugin("gpu_validate_suites.plugin")
loaded = time.perf_counter()
assert not {"torch", "tensorflow", "numpy"} & sys.modules.keys()
print(ready - started, loaded - ready)
"""


def main() -> int:
    rounds = [subprocess.check_output([sys.executable, "-c", ROUND]).split() for _ in range(ROUNDS)]
    pytest, plugin = (statistics.median(map(float, column)) for column in zip(*rounds, strict=True))
    print(f"pytest   {pytest * 1000:6.1f} ms (medians of {ROUNDS})")
    print(f"plug-in  {plugin * 1000:6.1f} ms, {plugin / pytest:.1%} of pytest; budget {BUDGET * 1000:g} ms")
    return int(plugin > BUDGET)


if __name__ == "__main__":
    sys.exit(main())
