"""The steps, in their order, each with its share of the time."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from gpu_check import ROOT
from gpu_check.install import python_in

LEVELS = ("quick", "standard", "burn")


class Step(NamedTuple):
    name: str
    # Of the budget. They add up to more than 1, since few steps use all of theirs.
    share: float
    command: list
    installed: bool = True  # whether it needs the install


def framework():
    """torch, if it is built for a GPU. Without one, the built-in kernels still exercise the GPUs."""
    spec = find_spec("torch")
    if not spec or not spec.origin:
        return "none"
    try:
        build = Path(spec.origin).with_name("version.py").read_text(encoding="utf-8")
    except OSError:
        return "torch"
    return "torch" if re.search(r"(?m)^(cuda|hip)\b[^=]*= *['\"]", build) else "none"


def plan(options, work):
    out, accelerator = options.out, ["--accelerator", options.accelerator]
    # -I keeps PYTHONPATH from coming before our packages. The Python that is validated still gets it.
    python = [python_in(work), "-I"]
    validate = [*python, "-m", "gpu_validate", "--python", sys.executable, *accelerator]
    if not any(each.startswith("--framework") for each in options.extra):
        validate += ["--framework", framework()]

    def level(name, *more):
        return [*validate, "--level", name, *more, "--out", out / name, *options.extra]

    tests = [work / "checkout/tests/unit" / subject for subject in ("backends", "checks", "probes")]
    pytest = [*python, "-m", "pytest", "-q", "-ra", "--continue-on-collection-errors", "--tier", "gpu"]
    pytest += [f"--junitxml={out / 'tests.xml'}", *tests]
    benchmark = [*python, work / "checkout/benchmarks/kernels.py", *accelerator]
    return [
        Step("install", 0.15, _own("install", work, options.wheels), installed=False),
        Step("quick", 0.2, level("quick")),
        Step("standard", 0.3, level("standard")),
        Step("burn", 0.4, level("burn", "--duration", options.duration)),
        Step("tests", 0.25, pytest),
        Step("benchmark", 0.15, [*benchmark, "--json", out / "benchmark.json"]),
        # Last, so that it has whatever the load brought out.
        Step("recording", 0.1, _own("record", out / "recording"), installed=False),
    ]


def _own(module, *arguments):
    """A module of this package, in a process of its own, so that it too can be stopped."""
    code = f"import sys; sys.path[0] = sys.argv[1]; from gpu_check.{module} import main; main(*sys.argv[2:])"
    return [sys.executable, "-B", "-c", code, ROOT / "scripts", *arguments]
