"""Run the step of action.yml as a runner does, without the cost of a workflow around it."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.support.cli import Run
from tests.support.tiers import ROOT
from tests.system.delivery.checkout import offline_pip

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
(STEP,) = ACTION["runs"]["steps"]


class Step:
    """It starts at once. `wait` fills in the rest."""

    def __init__(self, folder, checkout, tool_cache, inputs, env=None):
        assert set(inputs) <= set(ACTION["inputs"])
        self._folder, self._files = folder, Path(tempfile.mkdtemp(dir=folder))
        values = {name: about.get("default", "") for name, about in ACTION["inputs"].items()} | inputs
        given = {name: values[re.search(r"inputs\.(\S+)", value)[1]] for name, value in STEP["env"].items()}
        for name in ("OUTPUT", "STEP_SUMMARY", "ENV", "PATH"):
            given[f"GITHUB_{name}"] = self._files / name
            (self._files / name).touch()
        given |= {"GITHUB_ACTION_PATH": checkout, "RUNNER_TOOL_CACHE": tool_cache, "RUNNER_TEMP": self._files}
        given["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.process = subprocess.Popen(
            ["/bin/bash", "-e", "-c", STEP["run"]],
            cwd=folder,
            env={**os.environ, **offline_pip(), **given, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def wait(self):
        self.log = self.process.communicate(timeout=300)[0]
        self.code = self.process.returncode
        self.run = Run(self.code, self.log, "", self._folder / "gpu-validate-results")
        self.summary = (self._files / "STEP_SUMMARY").read_text()
        self.commands = [line for line in self.log.splitlines() if re.search(r"^\s*::|##\[", line)]
        self.outputs = dict.fromkeys(ACTION["outputs"], "")
        written = (self._files / "OUTPUT").read_text()
        for match in re.finditer(r"^([\w-]+)(?:=(.*)|<<(\w+)\n((?s:.*?))\n\3)$", written, re.MULTILINE):
            assert match[1] in self.outputs
            self.outputs[match[1]] = match[2] or match[4]
        assert (self._files / "ENV").read_text() == (self._files / "PATH").read_text() == ""
        return self

    def __repr__(self):
        return repr(self.run)
