"""Everything that needs a real GPU, in one command and with no network: each level, the tests, the benchmark.

    scripts/gpu-check --download                       beforehand, where there is a network
    scripts/gpu-check [-- OPTIONS OF gpu-validate]     on the GPU machine, with the wheels carried along
    scripts/replay gpu-check-results                   afterwards, on a machine with no GPU

The Python that runs this script is the one that is validated, with its torch. Nothing is installed into it.
"""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from gpu_check import ROOT, running, steps, wheels

STANDARD_AIM = 60  # seconds
RESERVED = 0.05  # of the budget, for each step that is still to come
DEFAULT_OUT = ROOT / "gpu-check-results"


def check(options):
    if not any(options.wheels.glob("pip-*.whl")):
        sys.exit(
            f"no wheels in {options.wheels}: run `scripts/gpu-check --download` where there is a network"
        )
    started = time.monotonic()
    options.out = _writable(options.out)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, frame: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="gpu-check-", dir=_executable_folder(options.out)) as work:
        plan = steps.plan(options, Path(work))
        _clear(options.out, plan)
        results = {step.name: {"passed": False, "not_run": "the check was stopped"} for step in plan}
        summary = _write_summary(options, results, started)
        for done, step in enumerate(plan, 1):
            left = options.budget * (1 - RESERVED * (len(plan) - done)) - (time.monotonic() - started)
            if step.installed and not results["install"]["passed"]:
                results[step.name]["not_run"] = "the install failed"
            else:
                results[step.name] = _run(
                    step, min(left, step.share * options.budget), Path(work), options.out
                )
            summary = _write_summary(options, results, started)
    _print(summary, options.out)
    sys.exit(0 if summary["passed"] else 1)


def _writable(out):
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        if out != DEFAULT_OUT:
            sys.exit(f"{out} cannot be written: {error.strerror}")
        out = Path(tempfile.mkdtemp(prefix="gpu-check-results-"))
        print(f"The checkout is read-only, so the results go to {out}")
    return out


def _executable_folder(out):
    """Wheels hold libraries, which do not load from a file system that is mounted noexec."""
    for folder in (tempfile.gettempdir(), "/var/tmp", out):
        if os.access(folder, os.W_OK) and not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0):
            return folder
    return None


def _clear(out, plan):
    """An earlier check's results must not pass for this one's."""
    reports = [out / level / "report.json" for level in steps.LEVELS]
    for path in (
        *reports,
        out / "tests.xml",
        out / "benchmark.json",
        *(out / f"{each.name}.log" for each in plan),
    ):
        path.unlink(missing_ok=True)
    shutil.rmtree(out / "recording", ignore_errors=True)


def _run(step, seconds, work, out):
    print(f"\n==== {step.name}, in at most {seconds:.0f} s", flush=True)
    env = dict(os.environ)
    if step.name == "tests":  # the machine's own plug-ins and options are for another pytest
        env = {key: value for key, value in env.items() if not key.startswith("PYTEST_")}
        env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    try:
        result = running.run(step.command, out / f"{step.name}.log", seconds, cwd=work, env=env)
    except OSError as error:
        return {"passed": False, "not_run": str(error)}
    if step.name == "tests" and result["passed"]:
        cases = ElementTree.parse(out / "tests.xml").iter("testcase")
        result["ran"] = sum(case.find("skipped") is None for case in cases)
        result["passed"] = result["ran"] > 0
    return result


def _write_summary(options, results, started):
    standard = results["standard"]
    summary = {
        "passed": all(result["passed"] for result in results.values()),
        "seconds": round(time.monotonic() - started, 1),
        "budget": options.budget,
        "python": sys.version.split()[0],
        "gpu_torch": steps.framework() == "torch",
        "standard_aim": {
            "seconds": STANDARD_AIM,
            "met": standard["passed"] and standard["seconds"] <= STANDARD_AIM,
        },
        "steps": results,
    }
    partial = options.out / "summary.json.partial"
    partial.write_text(json.dumps(summary, indent=2))
    partial.replace(options.out / "summary.json")
    return summary


def _print(summary, out):
    print(f"\n==== results in {out}")
    for name, result in summary["steps"].items():
        if "not_run" in result:
            print(f"{name:10} NOT RUN: {result['not_run']}")
        else:
            verdict = "TIMED OUT" if result["timed_out"] else "passed" if result["passed"] else "FAILED"
            print(f"{name:10} {verdict} in {result['seconds']} s")
    verdict = "met" if summary["standard_aim"]["met"] else "MISSED"
    print(f"--level standard {verdict} its aim of {STANDARD_AIM} s")
    if not summary["gpu_torch"]:
        print(f"{sys.executable} has no torch that is built for a GPU, so torch was not checked")


def main():
    def path(text):
        return Path(text).resolve()

    amd = os.path.exists("/dev/kfd") and not os.path.exists("/dev/nvidiactl")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, default = parser.add_argument, " (default: %(default)s)"
    add("--wheels", type=path, default=ROOT / ".cache/gpu-check-wheels")
    add("--out", type=path, default=DEFAULT_OUT)
    add("--accelerator", choices=["cuda", "rocm"], default="rocm" if amd else "cuda")
    add("--duration", default="30s", help="of the burn" + default)
    add("--budget", type=float, default=450, help="seconds for all the steps together" + default)
    add("--download", action="store_true", help="only fetch the wheels")
    add("--python-version", default="{}.{}".format(*sys.version_info), help="the one to fetch numpy for")
    add("--machine", default="x86_64", help="the GPU machine's processor" + default)
    add("extra", nargs="*", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.download:
        wheels.download(options.wheels, options.python_version, options.machine)
    else:
        check(options)
