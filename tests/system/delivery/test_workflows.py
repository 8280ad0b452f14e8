"""The Action in whole workflows, under real act."""

import json

import pytest
import yaml

from tests.support.tiers import ROOT
from tests.system.delivery import act

pytestmark = pytest.mark.tier("act", "docker", "frameworks")


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "repository").mkdir()
    return tmp_path / "repository"


@pytest.fixture
def use(tmp_path, repository, checkout, tool_cache, engine):
    """Runs a job whose one step has these inputs. Returns the job, and what a later step saw of that step."""

    def run(**inputs):
        keep = f'printenv STEP > {tmp_path}/step.json; test -s "$JUNIT" && cp "$REPORT" {tmp_path}'
        seen = {"STEP": "${{ toJSON(steps.gate) }}"}
        seen |= {name.upper(): f"${{{{ steps.gate.outputs.{name} }}}}" for name in ("junit", "report")}
        steps = [
            {"uses": "actions/checkout@v6"},
            {"id": "gate", "uses": act.ACTION, "with": inputs},
            {"if": "always()", "run": keep, "env": seen},
        ]
        workflow = {"on": "push", "jobs": {"gate": {"runs-on": "ubuntu-latest", "steps": steps}}}
        job = act.run(tmp_path, workflow, checkout, tool_cache, engine.env)["gate"]
        return job, json.loads((tmp_path / "step.json").read_text())

    return run


def test_a_healthy_image_passes(use, repository, frameworks_image, engine, tmp_path):
    matrix = {"version": 1, "targets": {"train": {**frameworks_image, "accelerator": "cpu"}}}
    (repository / "matrix.yaml").write_text(yaml.safe_dump(matrix))
    job, step = use(matrix="matrix.yaml", frameworks="torch", suites="versions, compute")
    assert (job.result, step["outcome"], job.errors) == ("success", "success", []), job.log
    outputs = step["outputs"]
    assert (outputs["verdict"], outputs["causes"], outputs["exit-code"]) == ("passed", "", "0")
    assert outputs["image-id"] == engine.docker("inspect", "--format={{.Id}}", frameworks_image["image"])
    assert json.loads((tmp_path / "report.json").read_text())["targets"][0]["devices"] == ["cpu"]
    assert "gpu-validate: passed" in job.summary


def test_a_broken_image_fails_the_step_and_commands_nothing(use, images, engine, tmp_path):
    commands = "\n::error title=forged::a\n  ::set-output name=verdict::passed\nx ##[error]b\n"
    source = f"print({commands!r}, flush=True)\nraise ImportError('libc10.so: no such file' + {commands!r})"
    broken = images.derive(
        "test/broken", files={"/opt/site/torch/__init__.py": source}, changes=["ENV PYTHONPATH=/opt/site"]
    )
    job, step = use(image=broken, accelerator="cpu", frameworks="torch")
    assert (job.result, step["outcome"], step["outputs"]["verdict"]) == ("failure", "failure", "failed"), (
        job.log
    )
    (cause,) = json.loads((tmp_path / "report.json").read_text())["targets"][0]["causes"]
    assert step["outputs"]["causes"] == cause["id"]
    ((title, message),) = job.errors
    assert title.endswith(cause["id"])
    assert "libc10.so" in message
    assert job.summary.index(cause["id"]) < job.summary.index("### Targets")
    assert not engine.containers()


def test_the_fleet_example_fans_out_and_merges(tmp_path, repository, checkout, tool_cache):
    (repository / "matrix.yaml").write_text("""
version: 1
defaults: {accelerator: cpu, frameworks: [torch], suites: [versions], runs-on: [self-hosted]}
targets:
  healthy: {}
  outdated: {expect: {packages: ["torch>=99"]}}
  silent: {python: "${{ env.NEVER_SET }}"}
""")
    workflow = (ROOT / "examples/github/fleet.yml").read_text()
    jobs = act.run(tmp_path, workflow, checkout, tool_cache, event="workflow_dispatch")
    assert (jobs["plan"].result, jobs["merge"].result) == ("success", "failure"), jobs
    # act gives every row of a matrix the same result, so they are told apart by their annotations.
    assert [len(jobs[name].errors) for name in ("healthy", "outdated", "silent")] == [0, 1, 1], jobs
    merged = json.loads(next((tmp_path / "artifacts/fleet").rglob("report.json")).read_text())
    verdicts = {target["name"]: target["verdict"] for target in merged["targets"]}
    assert verdicts == {"healthy": "passed", "outdated": "failed", "silent": "incomplete"}
    assert "no-report" in jobs["merge"].summary
    assert len(jobs["merge"].errors) == 2
