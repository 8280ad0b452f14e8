"""Ways to put a machine before the command, and what every verdict must satisfy."""

import subprocess

from tests.support.sim import Gpu, Machine

BARE = ("--framework", "none")
BURN = ("--suite", "stress", "--duration", "1s")
SECOND = "0000:2b:00.0"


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


def run_with(host, vendor, gpu, *options, **more):
    """Run with this as the second of two GPUs."""
    machine = Machine(vendor, [Gpu(), gpu])
    return validate(host.add(machine), machine, *options, **more)


def xid(number, text="an error"):
    return f"NVRM: Xid (PCI:0000:2b:00): {number}, pid=77, name=private, {text}"


def during_the_burn(host, change):
    """Variables under which this shell command runs as the stress worker starts, after the first reading."""
    (host.folder / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def hook(event, arguments):\n"
        "    if event == 'import' and arguments[0].endswith('native.product'):\n"
        f"        os.system({change!r})\n"
        "sys.addaudithook(hook)\n"
    )
    return {"PYTHONPATH": str(host.folder)}


def expecting(host, machine, keys, suites="[health]"):
    """Run with these keys under `expect`."""
    target = f"{{accelerator: {machine.accelerator}, frameworks: [], suites: {suites}, expect: {{{keys}}}}}"
    (host.folder / "matrix.yaml").write_text(f"targets: {{it: {target}}}")
    return host.run("matrix.yaml", env=machine.env())
