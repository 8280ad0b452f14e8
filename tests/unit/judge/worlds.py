"""Generated targets, the transcripts that a healthy one gives, and ways to make trouble in them."""

import json
import tempfile
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from hypothesis import strategies as st

from gpu_validate.judge.gating.pairing import Baseline
from gpu_validate.judge.verdict import Policy, judge_run
from gpu_validate.launch.transcript import Obstacle, Transcript
from gpu_validate.matrix.load import load
from gpu_validate.report import record
from gpu_validate_suites.contract.messages import result_of
from tests.support.transcripts import planned

TODAY = date(2027, 1, 1)


@dataclass(frozen=True)
class World:
    gpus: int
    frameworks: tuple
    packages: tuple
    imports: tuple
    tests: tuple
    suites: tuple

    def keys(self):
        expect = {"packages": [f"{name}>=1" for name in self.packages], "imports": list(self.imports)}
        return {
            "accelerator": "cuda" if self.gpus else "cpu",
            "frameworks": list(self.frameworks),
            "suites": list(self.suites),
            "expect": expect | ({"gpus": self.gpus} if self.gpus else {}),
        } | ({"pytest": ["tests"]} if self.tests else {})

    def matrix(self, waivers=()):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "matrix.yaml")
            path.write_text(json.dumps({"targets": {"it": self.keys()}, "waivers": list(waivers)}))
            return load(path, environ=None)

    def computations(self):
        gpus = [f"cuda:{index}" for index in range(self.gpus)]
        pairs = [("native", gpu) for gpu in gpus]
        return pairs + [(name, device) for name in self.frameworks for device in ("cpu", *gpus)]

    def checks(self):
        """Every check that the target runs."""
        checks = [planned(f"versions.import[{name}]", name) for name in self.frameworks]
        checks += [planned(f"versions.import[{name}]") for name in self.packages]
        checks += [planned(f"versions.module[{name}]") for name in self.imports]
        for name in ("devices.computes", *(f"{suite}.it" for suite in self.suites)):
            checks += [planned(f"{name}[{backend},{on}]", backend, on) for backend, on in self.computations()]
        return checks + [planned(f"pytest.tests/test_it.py::{name}") for name in self.tests]

    def transcript(self):
        gpus = [{"name": f"cuda:{index}", "model": "H100", "arch": "sm_90"} for index in range(self.gpus)]
        imported = {"state": "imported", "version": "1.0"}
        facts = {
            "run": {"accelerator": self.keys()["accelerator"]},
            "system": {"os": "Linux", "arch": "x86_64", "python": "3.12.0", "temporary_folder": "/tmp"},
            "required": {name: dict(imported) for name in (*self.frameworks, *self.packages)},
        }
        facts |= {"native": {"vendor": "nvidia", "library": "libcuda.so.1", "devices": gpus}} if gpus else {}
        for name in self.frameworks:
            build = {"version": "1.0", "path": "/site", "vendor": "cuda" if gpus else None}
            facts[name] = {**build, "archs": ["sm_90"] * bool(gpus), "devices": list(gpus)}
        checks = {check["id"]: check for check in self.checks()}
        results = {id: result_of(check, status="passed") for id, check in checks.items()}
        # As in a real run, nobody plans an import.
        plan = {id: check for id, check in checks.items() if check["suite"] != "versions"}
        return Transcript("it", facts, plan, results, python="python3")


def _some(*names):
    return st.lists(st.sampled_from(names), unique=True).map(lambda chosen: tuple(sorted(chosen)))


def _is_sound(world):
    computes = world.gpus or world.frameworks
    return computes or (not world.suites and (world.packages or world.imports or world.tests))


worlds = st.builds(
    World,
    st.integers(0, 2),
    _some("torch", "tensorflow"),
    _some("apex", "vllm"),
    _some("mine", "mine._C"),
    _some("test_a", "test_b"),
    _some("finite", "scatter"),
).filter(_is_sound)

LOSSES = ("lose", "lose a GPU", "cut", "skip a suite", "break conftest", "crash a worker")
troubles = st.tuples(st.sampled_from(("fail", "crash", *LOSSES)), st.integers(0, 100))
waivers = st.lists(
    st.one_of(
        st.sampled_from(["*", "unknown", "test-failed", "gpu-count"]).map(lambda cause: {"cause": cause}),
        st.sampled_from(["*", "pytest.*", "finite.*", "devices.*"]).map(lambda check: {"check": check}),
    ).map(lambda waiver: waiver | {"reason": "known", "until": "2027-06-01"}),
    max_size=2,
)


def make_trouble(transcript, trouble):
    """Returns whether it took effect."""
    kind, number = trouble
    results = transcript.results
    passing = [id for id, result in results.items() if result["status"] == "passed"]
    if not passing:
        return False
    id = passing[number % len(passing)]
    if kind == "fail":
        results[id] |= {"status": "failed", "kind": "exception", "message": "RuntimeError: no"}
    elif kind == "crash":
        results[id] |= {"status": "error", "kind": "crash", "message": "the process was killed by SIGSEGV"}
    elif kind == "cut":
        transcript.obstacle = Obstacle("stream-cut", "the agent's output stopped early")
    elif kind == "crash a worker":
        check = planned("versions.worker[inventory]")
        results[check["id"]] = result_of(check, status="error", kind="crash", message="killed")
    elif kind == "lose":
        if id.startswith("versions.import["):
            transcript.facts["required"].pop(id.partition("[")[2][:-1], None)
        del results[id]
    elif kind == "lose a GPU":
        if len(transcript.facts.get("native", {}).get("devices", ())) < 2:
            return False
        for facts in transcript.facts.values():
            facts.get("devices", [None]).pop()
        _forget(transcript, lambda each: "cuda:1" in each)
    elif kind == "skip a suite":
        suite = results[id]["suite"]
        if suite not in ("finite", "scatter"):
            return False
        _forget(transcript, lambda each: each.startswith(suite))
    elif not _forget(transcript, lambda each: each.startswith("pytest.")):
        return False
    else:
        session = result_of(planned("pytest.session"), status="failed", kind="exception", message="KeyError")
        results[session["id"]] = session
    return True


def _forget(transcript, matches):
    ids = [id for id in {**transcript.planned, **transcript.results} if matches(id)]
    for id in ids:
        transcript.planned.pop(id, None)
        transcript.results.pop(id, None)
    return ids


def judged(world, transcript, waivers=(), baseline=None):
    matrix = world.matrix(waivers)
    policy = Policy(TODAY, matrix.waivers, baseline=baseline and Baseline(baseline, matrix.parents))
    report = judge_run([(matrix.targets[0], transcript)], policy, {})
    assert "internal-error" not in [cause.id for cause in report.targets[0].causes], report.targets[0].causes
    return report


def stored(report):
    return record.load(b"".join(record.dump(report)))


def declares_more(world, other):
    fields = ("frameworks", "packages", "imports", "suites")
    return (
        any(set(getattr(world, name)) - set(getattr(other, name)) for name in fields)
        or bool(world.tests and not other.tests)
        or (world.gpus and world.gpus != other.gpus)
    )


def with_less(world, field):
    less = replace(world, **{field: max(0, world.gpus - 1) if field == "gpus" else getattr(world, field)[1:]})
    return less if _is_sound(less) else world


fields = st.sampled_from(["gpus", "frameworks", "packages", "imports", "tests", "suites"])
