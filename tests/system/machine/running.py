"""Ways to put a machine before the command, and what every verdict must satisfy."""

import subprocess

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
