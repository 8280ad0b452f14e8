"""Starting the target."""

import re
from collections.abc import Iterator, Sequence

from gpu_validate.judge.causes.rule import Finding, Rule, cause
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate.report.model import Side


def last_words(failure: Failure, lines: int = 6) -> list[str]:
    return [line for line in failure.output.splitlines() if line.strip()][-lines:]


def _obstacle(
    id: str, description: str, remedy: str, *, side: Side = "launch", signs: Sequence[str] = ()
) -> Rule:
    """A rule for an obstacle that needs no diagnosis: the launcher's own words say what happened."""

    def find(seen: Situation) -> Iterator[Finding]:
        for failure in seen.failures(id):
            yield Finding(failure.message, [failure], last_words(failure))

    return Rule(
        id,
        side,
        description,
        remedy,
        find,
        signs=signs,
        verdict="incomplete" if side == "launch" else "failed",
    )


engine_unreachable = _obstacle(
    "engine-unreachable",
    "The Docker engine did not answer, or was lost during the run.",
    "Start Docker, or point DOCKER_HOST at an engine that this user may use, and run again.",
    signs=[
        r"Cannot connect to the Docker daemon",
        r"permission denied while trying to connect to the Docker",
    ],
)


@cause(
    "pull-failed",
    "launch",
    remedy="Check the name and tag, and that the engine can reach the registry. For a private one, run "
    "`docker login` first.",
    signs=[r"pull access denied", r"manifest unknown", r"no basic auth credentials"],
    verdict="incomplete",
)
def pull_failed(seen: Situation) -> Iterator[Finding]:
    """The image is not here and could not be pulled."""
    for failure in seen.failures("pull-failed"):
        fix = None
        if seen.target.pull == "never":
            fix = "Pull or load the image first, or set `pull: missing`."
        elif re.search(r"(?i)unauthorized|auth credentials|authentication required", failure.output):
            registry = re.match(r"([^/]*[.:][^/]*|localhost)/", seen.target.image or "")
            command = f"docker login {registry[1]}" if registry else "docker login"
            fix = f"Run `{command}` as the user who runs gpu-validate."
        elif "no space left" in failure.output:
            fix = "Free disk space on the engine's host; `docker system df` shows what takes it."
        yield Finding(failure.message, [failure], last_words(failure), fix)


build_failed = _obstacle(
    "build-failed",
    "The image did not build.",
    "Mend the step that the build's output names.",
    side="image",
)
start_refused = _obstacle(
    "start-refused",
    "The engine, launcher or scheduler did not start the target, for a reason other than its devices.",
    "Correct the target's `docker`, `launcher` or `slurm` keys as the message says.",
)
python_missing = _obstacle(
    "python-missing",
    "The target has no Python under the name that was tried.",
    "Name the interpreter with `python:` or --python, or install Python 3.8 or newer in the target.",
)
python_too_old = _obstacle(
    "python-too-old",
    "The suites need Python 3.8 or newer in the target.",
    "Name a Python 3.8 or newer with `python:` or --python.",
)


@cause(
    "out-of-memory",
    "machine",
    remedy="Raise the memory limit of the container or job, or free memory on the host.",
    tell="Exit code 137 is any SIGKILL; `dmesg` or `docker inspect` (OOMKilled) says whether memory was why.",
    signs=[r"OOMKilled\W+true", r"Out of memory: Killed process", r"oom-kill", r"exit code:? 137\b"],
)
def out_of_memory(seen: Situation) -> Iterator[Finding]:
    """The kernel killed a process of the target because host memory, or its limit, ran out."""
    killed = [each for each in seen.failures("crash") if each.data.get("signal") == "SIGKILL"]
    victims = [each for each in killed if seen.transcript.out_of_memory or each.data.get("out_of_memory")]
    if seen.transcript.out_of_memory:
        victims += seen.failures("stream-cut", "never-connected")
    if victims:
        limit = seen.target.docker.memory
        evidence = [f"{each.id}: {each.message}" for each in victims[:3]]
        fix = f"Raise docker.memory, which is {limit / 2**20:.0f} MiB." if limit else None
        yield Finding("the kernel killed a process for lack of memory (OOM)", victims, evidence, fix)


never_connected = _obstacle(
    "never-connected",
    "The command started, and the agent in it never answered.",
    "Check that the command runs Python, and passes standard input and output along (`kubectl exec -i`).",
)
node_down = _obstacle(
    "node-down",
    "A Slurm node is down or drained, or died or fell silent during the run.",
    "See `scontrol show node` and the node's slurmd log.",
    side="machine",
)
interrupted = _obstacle(
    "interrupted", "A signal ended the run before this target had finished.", "Run again."
)
no_report = _obstacle(
    "no-report",
    "The matrix has this target, and none of the merged reports does.",
    "See why its job did not run or upload its report.",
)
internal_error = _obstacle(
    "internal-error",
    "gpu-validate itself went wrong. This says nothing about the target.",
    "Report it as a bug in gpu-validate, with report.json.",
)


stream_cut = _obstacle(
    "stream-cut",
    "The agent's output ended before its last frame, so the results are not all there.",
    "See what ended the process or the connection, and run again.",
)


@cause("deadline", "machine", remedy="If the target is only slow, raise `timeout`; otherwise see what hangs.")
def deadline(seen: Situation) -> Iterator[Finding]:
    """The target as a whole took longer than `timeout`."""
    for failure in seen.failures("deadline"):
        evidence = [f"{id} was still running" for id in seen.transcript.running]
        yield Finding(f"the target did not finish within {seen.target.timeout:g} s", [failure], evidence)
