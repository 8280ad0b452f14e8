"""The GitHub Action: its inputs become a command line, and the result outputs, a summary and annotations."""

import glob
import io
import os
import shutil
import sys
import textwrap
import uuid
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple, TextIO

from gpu_validate.cli.options import DEFAULT_OUT
from gpu_validate.cli.output import complain, say
from gpu_validate.cli.process import run_and_exit
from gpu_validate.cli.program import invoke
from gpu_validate.errors import Interrupted, Unwritable, UsageError
from gpu_validate.report import files, github, markdown, text
from gpu_validate.report.model import Report

Inputs = Mapping[str, str]

# The inputs that are one option each, and those that are an option for each line.
SINGLE = (
    *("image", "python", "accelerator", "level", "duration", "expect-gpus"),
    *("timeout", "check-timeout", "pull", "jobs", "baseline"),
)
REPEATED = {"target": "target", "frameworks": "framework", "suites": "suite", "require": "require"}
TAKEN_BY = {
    "run": ("matrix", "hardware", "strict", *SINGLE, *REPEATED),
    "plan": ("matrix", "target"),
    "report": ("matrix", "reports"),
}
NAMES = ("command", "out", "fail-on-error", "reports", *TAKEN_BY["run"])


class Outcome(NamedTuple):
    code: int
    report: Report | None = None
    problem: str = ""
    plan: str = ""


def main() -> int:
    inputs = {name: os.environ.pop(f"INPUT_{name.upper().replace('-', '_')}", "").strip() for name in NAMES}
    out = Path(inputs["out"] or DEFAULT_OUT)
    # A local target inherits our variables, and has no business with the files that steer the job.
    steering = {
        name: os.environ.pop(f"GITHUB_{name}", os.devnull)
        for name in ("OUTPUT", "STEP_SUMMARY", "ENV", "PATH", "STATE")
    }
    # With no python3 on PATH, a local target would get the private environment: offer the one under it.
    if not shutil.which("python3"):
        os.environ["PATH"] = os.pathsep.join(
            [*os.get_exec_path(), str(Path(sys.executable).resolve().parent)]
        )

    try:
        out = Path(os.path.abspath(out))
        outcome = execute(inputs, out)
    except Interrupted as interrupted:
        outcome = Outcome(128 + interrupted.signal)
    except (UsageError, Unwritable, OSError) as error:
        complain(str(error))
        outcome = Outcome(2 if isinstance(error, UsageError) else 3, problem=str(error))
    handed_on = _append(steering["OUTPUT"], "".join(_output(*each) for each in outputs(outcome, out).items()))
    if outcome.report:
        _append(steering["STEP_SUMMARY"], markdown.render(outcome.report))
        for annotation in github.annotations(outcome.report):
            say(annotation)
    elif outcome.code:
        problem = outcome.problem or "the run was interrupted"
        quoted = textwrap.indent(text.clip(text.sanitise(problem), 100_000), "    ")
        _append(steering["STEP_SUMMARY"], f"## ⚠️ gpu-validate: incomplete\n\nNo report:\n\n{quoted}\n")
        say(github.command("error", "gpu-validate: incomplete", problem))
    if not handed_on:  # a later step would take the missing outputs for no failure
        return outcome.code or 3
    forgiven = outcome.code in (1, 3) and inputs["fail-on-error"].lower() == "false"
    return 0 if forgiven else outcome.code


def execute(inputs: Inputs, out: Path) -> Outcome:
    command, stored = inputs["command"] or "run", out / "report.json"
    read = [
        *(Path(inputs[name]) for name in ("matrix", "baseline") if inputs[name]),
        *(path for line in _lines(inputs["reports"]) for path in _reports(line, out)),
    ]
    if command != "plan":
        files.withdraw(out, read)
    arguments, before = command_line(command, inputs, out), _identity(stored)
    with redirect_stdout(_Echo(sys.stdout)) as printed, redirect_stderr(_Echo(sys.stderr)) as complaints:
        code = invoke(arguments)
    if command == "plan" and code == 0:
        return Outcome(code, plan=printed.last)
    if code != 2 and _identity(stored) not in (None, before):
        report = files.read(stored)
        if report.exit_code == code:
            return Outcome(code, report)
    return Outcome(code or 3, problem=complaints.last.removeprefix("gpu-validate: ") if code < 128 else "")


def command_line(command: str, inputs: Inputs, out: Path) -> list[str]:
    """Every value is tied to its option, so that none can be taken for another."""
    if command not in TAKEN_BY:
        raise UsageError(f"command: {command!r} is none of {', '.join(TAKEN_BY)}")
    _switch(inputs, "fail-on-error")
    given = {name for names in TAKEN_BY.values() for name in names if inputs[name]}
    if stray := given - {*TAKEN_BY[command], *(() if _switch(inputs, "strict") else ["strict"])}:
        raise UsageError(f"`command: {command}` does not take {', '.join(sorted(stray))}")
    matrix = [inputs["matrix"]] if inputs["matrix"] else []
    if command == "report":
        found = {line: _reports(line, out) for line in _lines(inputs["reports"])}
        # With a matrix, a job that left no report is a result: its target is incomplete.
        if not matrix and (absent := [line for line, paths in found.items() if not paths]):
            raise UsageError(f"reports: there is no report.json at {absent[0]}")
        reports = sorted({os.path.abspath(path) for paths in found.values() for path in paths})
        return ["report", f"--out={out}", *(f"--matrix={path}" for path in matrix), "--", *reports]

    options = [f"--{option}={line}" for name, option in REPEATED.items() for line in _lines(inputs[name])]
    if command == "plan":
        return ["plan", "--format=github", *options, "--", *matrix]
    values = {**inputs, "accelerator": inputs["accelerator"] or ("" if matrix else "gpu")}
    options += [f"--{name}={values[name]}" for name in SINGLE if values[name]]
    options += {True: ["--hardware"], False: ["--no-hardware"], None: []}[_switch(inputs, "hardware")]
    options += ["--strict"] if _switch(inputs, "strict") else []
    return ["run", f"--out={out}", *options, "--", *matrix]


def outputs(outcome: Outcome, out: Path) -> dict[str, str]:
    values = {"exit-code": str(outcome.code)}
    if outcome.plan:
        return values | {"matrix": outcome.plan}
    if not (report := outcome.report):
        return values | {"verdict": "incomplete"}
    images = {target.image.id if target.image else "" for target in report.targets}
    return values | {
        "verdict": report.verdict,
        "causes": ",".join(dict.fromkeys(cause.id for target in report.targets for cause in target.causes)),
        "junit": str(out / "junit.xml"),
        "report": str(out / "report.json"),
        "image-id": images.pop() if len(images) == 1 else "",
    }


def _switch(inputs: Inputs, name: str) -> bool | None:
    try:
        return {"true": True, "false": False, "": None}[inputs[name].lower()]
    except KeyError:
        raise UsageError(f"{name}: {inputs[name]!r} is neither true nor false") from None


def _lines(value: str) -> list[str]:
    return [line for line in map(str.strip, value.splitlines()) if line]


def _reports(pattern: str, out: Path) -> list[Path]:
    """A search leaves out the result of an earlier merge, unless it is all that the named folder holds."""
    found: list[Path] = []
    for match in map(Path, [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)):
        below = list(match.rglob("report.json")) if match.is_dir() else [match]
        others = [path for path in below if path.parent.resolve() != out.resolve()]
        found += others or [path for path in below if match in (path, path.parent)]
    return found


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _output(name: str, value: str) -> str:
    delimiter = uuid.uuid4().hex
    return f"{name}<<{delimiter}\n{value}\n{delimiter}\n"


def _append(path: str, content: str) -> bool:
    try:
        with open(path, "ab") as file:
            file.write(content.encode(errors="replace"))
    except OSError as error:
        say(github.command("warning", "gpu-validate", f"cannot write to {path}: {error.strerror}"))
        return False
    return True


class _Echo(io.StringIO):
    """Passes text on, and remembers the last message."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream
        self.last = ""

    def write(self, message: str) -> int:
        self.last = message.strip() or self.last
        return self._stream.write(message)

    def flush(self) -> None:
        self._stream.flush()


if __name__ == "__main__":
    run_and_exit(main, encoding="utf-8")
