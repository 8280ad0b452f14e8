"""Ways to put a machine before the command, or the judge alone, and what every verdict must satisfy."""

import subprocess
from datetime import date

from gpu_validate.judge.verdict import Policy, judge_run
from gpu_validate.launch.transcript import Transcript
from gpu_validate.matrix.model import Target
from gpu_validate_suites.contract.messages import result_of
from tests.support.results import planned

BARE = ("--framework", "none")


def validate(host, machine, *options, env=None, accelerator=None):
    """Run on a simulated machine, in a `Host`."""
    arguments = ["--accelerator", accelerator or machine.accelerator, *BARE, *options]
    if not any(option.startswith(("--suite", "--level")) for option in options):
        arguments += ["--suite", "health"]  # `devices` always runs, and the other suites are slow to simulate
    return host.run(*arguments, env={**machine.env(), **(env or {})})


def assert_cause(run, id, *words, code=1):
    """Exactly this cause, which says these words, and accounts for every check that did not pass."""
    assert (run.code, run.causes) == (code, [id]), run
    assert run.cause["fix"], run
    said = "\n".join([run.cause["summary"], *run.cause["evidence"], run.cause["fix"]])
    assert [word for word in words if word not in said] == [], run
    assert {run.checks[each]["cause"] for each in run.having("failed", "error", "blocked")} == {id}, run


def assert_passes(run, *warnings):
    assert (run.code, run.warnings) == (0, list(warnings)), run


def stand_in(folder, code, *, version=13000, name="libcuda.so.1", more=""):
    """A libcuda with only cuInit, cuDriverGetVersion and `more`. Returns the variable that makes it load."""
    folder.mkdir(parents=True)
    source = f"""#include <unistd.h>
        int cuInit(int flags) {{ return {code}; }}
        int cuDriverGetVersion(int* version) {{ *version = {version}; return 0; }}
        {more}"""
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / name]
    subprocess.run(command, input=source, text=True, check=True)
    if name != "libcuda.so.1":
        (folder / "libcuda.so.1").symlink_to(name)
    return {"LD_LIBRARY_PATH": str(folder)}


class Story:
    """A transcript, written by hand, of a run with a GPU framework: no simulator can drive one."""

    def __init__(self, accelerator, archs, **target):
        self.target = Target(name="story", accelerator=accelerator, **target)
        self.gpus = [
            {
                "name": f"{accelerator}:{index}",
                "arch": arch,
                "pci": f"0000:0{index + 1}:00.0",
                "multiprocessors": 60,
            }
            for index, arch in enumerate(archs)
        ]
        vendor = {"cuda": "nvidia", "rocm": "amd"}[accelerator]
        native = {
            "vendor": vendor,
            "library": "/usr/lib/driver.so",
            "api_version": "13.0",
            "devices": self.gpus,
        }
        self.facts = {
            "run": {"accelerator": accelerator},
            "machine": {"nodes": {}},
            "native": native,
            "required": {},
        }
        self.transcript = Transcript("story", self.facts, python="python3")
        self.computes("native", self.gpus)

    def framework(self, name, archs=(), gpus=None, **facts):
        vendor, gpus = self.target.accelerator, self.gpus if gpus is None else gpus
        build = {
            "version": "2.13.0",
            "path": "/site",
            "vendor": vendor,
            "archs": list(archs),
            "devices": gpus,
        }
        self.facts[name] = {**build, **facts}
        self.facts["required"][name] = {"state": "imported", "version": "2.13.0"}
        return self.computes(name, gpus)

    def computes(self, backend, gpus):
        for gpu in gpus:
            self.result(f"devices.computes[{backend},{gpu['name']}]", status="passed")
        return self

    def fails(self, id, message, kind="exception", **fields):
        return self.result(id, status="failed", kind=kind, message=message, **fields)

    def result(self, id, **fields):
        backend, device, *_ = [*id.partition("[")[2].rstrip("]").split(","), None]
        self.transcript.results[id] = result_of(planned(id, backend, device), **fields)
        return self

    def judged(self):
        (report,) = judge_run([(self.target, self.transcript)], Policy(date(2026, 1, 1)), {}).targets
        return report


def ids(causes):
    return [cause.id for cause in causes]
