"""Run the installed command as a user would, and read what it wrote."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

COMMAND = [str(Path(sys.executable).with_name("gpu-validate"))]


@dataclass
class Run:
    code: int
    stdout: str
    stderr: str
    out: Path

    @cached_property
    def report(self):
        return json.loads((self.out / "report.json").read_text())

    @property
    def target(self):
        (target,) = self.report["targets"]
        return target

    @property
    def targets(self):
        return {target["name"]: target for target in self.report["targets"]}

    @property
    def causes(self):
        return [cause["id"] for cause in self.target["causes"]]

    @property
    def cause(self):
        """The first cause."""
        return self.target["causes"][0]

    @property
    def warnings(self):
        return [warning["id"] for warning in self.target["warnings"]]

    @property
    def checks(self):
        return {check["id"]: check for check in self.target["checks"]}

    def having(self, *statuses):
        """The ids of the checks with one of these statuses."""
        return {id for id, check in self.checks.items() if check["status"] in statuses}

    def __repr__(self):
        return f"exit {self.code}\n{self.stdout}{self.stderr}"


def run(folder, *arguments, env=None, prefix=(), input=None, timeout=300):
    """Run in `folder`, which receives the reports. No run may end in a traceback of ours."""
    process = subprocess.run(
        [*prefix, *COMMAND, *map(str, arguments)],
        cwd=folder,
        env={**os.environ, **(env or {})},
        input=input,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    result = Run(process.returncode, process.stdout, process.stderr, Path(folder, "gpu-validate-results"))
    assert "Traceback" not in result.stderr, result
    assert "internal-error" not in result.stdout or "explain" in arguments, result
    assert "a bug in gpu-validate" not in result.stderr, result
    return result


def run_matrix(folder, text, *arguments, **options):
    Path(folder, "matrix.yaml").write_text(text)
    return run(folder, "matrix.yaml", *arguments, **options)
