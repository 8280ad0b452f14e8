"""Transcripts that a test writes, to put before the judge with no subprocess."""

from datetime import date

from gpu_validate.judge.verdict import Policy, judge_run
from gpu_validate.launch.transcript import Transcript
from gpu_validate.matrix.model import Target
from gpu_validate_suites.contract import messages
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import result_of


def planned(id, backend=None, device=None):
    return messages.planned(CheckId.stored(id), backend, device)


class Story:
    """A made-up transcript of a run with a GPU framework: no simulator can drive one."""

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
