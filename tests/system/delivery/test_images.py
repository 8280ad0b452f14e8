"""The `slim` and `cpu` images, each built once, on a real engine."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.sim import sysfs
from tests.support import cli, sim
from tests.support.processes import eventually
from tests.support.tiers import ROOT

pytestmark = pytest.mark.tier("docker")

SLIM_BUDGET = 300e6 - 150e6  # less a generous figure for the default base image, which no test can pull
USER = "4321:4321"  # in no /etc/passwd


@pytest.fixture(scope="module")
def build(engine, pip_base, checkout):
    def run(tag, *arguments, context=checkout):
        options = ["--network=host", f"--build-arg=BASE_IMAGE={pip_base}", f"--tag={tag}", *arguments]
        engine.docker("build", *options, context)
        return tag

    return run


@pytest.fixture(scope="module")
def slim(build):
    return build("test/slim")


@pytest.fixture(scope="module")
def cpu_target(engine, pip_base, checkout, tmp_path_factory):
    """The `cpu` target of the project's own matrix.yaml, which builds the image and validates it."""
    env = {**engine.env, "BASE_IMAGE": pip_base}
    folder = tmp_path_factory.mktemp("cpu")
    return cli.run(folder, checkout / "matrix.yaml", "--target", "cpu", env=env, timeout=1500)


@pytest.fixture(scope="module")
def cpu(cpu_target):
    assert cpu_target.target["image"], cpu_target
    return cpu_target.target["image"]["id"]


@pytest.fixture
def start(engine, tmp_path):
    """`docker run` as an ordinary user, with a folder of theirs mounted."""
    os.chown(tmp_path, 4321, 4321)

    def run(image, *arguments, docker=(), mount=("--user", USER, "--volume", f"{tmp_path}:/work")):
        command = [
            "docker",
            "run",
            "--rm",
            "--network=none",
            "--shm-size=2g",
            *mount,
            *docker,
            image,
            *arguments,
        ]
        done = subprocess.run(command, env=os.environ | engine.env, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return cli.Run(done.returncode, done.stdout, done.stderr, tmp_path / "gpu-validate-results")

    return run


def inspect(engine, image):
    return json.loads(engine.docker("image", "inspect", image))[0]


def bus_with(folder, vendor, driver):
    """Options that show a container a PCI bus with one GPU, as on a machine that has it."""
    sysfs.write(folder / "pci/devices/0000:1b:00.0", {"vendor": vendor, "class": "0x030200"})
    sysfs.link(folder / "pci/devices/0000:1b:00.0/driver", folder / "pci/drivers" / driver)
    return ["--volume", f"{folder / 'pci'}:/sys/bus/pci:ro"]


def test_slim_is_small_labelled_and_not_root(slim, engine, pip_base):
    image = inspect(engine, slim)
    assert image["Size"] - inspect(engine, pip_base)["Size"] < SLIM_BUDGET
    assert image["Config"]["User"] == "1000:1000"
    labels = {name.removeprefix("org.opencontainers.image.") for name in image["Config"]["Labels"]}
    assert labels >= {"title", "description", "source", "version", "revision", "licenses"}


@pytest.mark.tier("toolchains")
def test_slim_needs_only_a_driver(slim, start):
    env = sim.Machine("cuda", gpus=2).env()
    libraries = Path(env["LD_LIBRARY_PATH"].split(os.pathsep)[0])
    driver = [
        f"--volume={each.resolve()}:/usr/local/nvidia/lib64/{each.name}:ro" for each in libraries.iterdir()
    ]
    run = start(slim, docker=[*driver, "--env", f"GPU_SIM={env['GPU_SIM']}"])
    assert (run.code, run.target["devices"], run.warnings) == (0, ["cuda:0", "cuda:1"], []), run
    assert (run.out / "report.json").stat().st_uid == 4321


@pytest.mark.parametrize(
    ("vendor", "driver", "flavor", "flag"),
    [("0x10de", "nvidia", "slim", "--gpus all"), ("0x1002", "amdgpu", "rocm", "--device /dev/kfd")],
)
def test_a_forgotten_flag_is_the_cause(slim, start, tmp_path, vendor, driver, flavor, flag):
    run = start(slim, docker=[*bus_with(tmp_path, vendor, driver), f"--env=GPU_VALIDATE_FLAVOR={flavor}"])
    assert (run.code, run.causes) == (1, ["gpu-not-passed"]), run
    assert flag in run.cause["fix"]


@pytest.mark.parametrize(
    ("arguments", "accelerator"),
    [
        (["--suite", "versions", "-q"], "gpu"),
        (["run", "--out", "gpu-validate-results"], "gpu"),
        (["gpu-validate"], "gpu"),
        (["sh", "-c", "gpu-validate"], "gpu"),  # as a GitLab job does
        (["--accelerator", "cpu"], "cpu"),
        (["-q", "./matrix.yaml"], "cpu"),
        (["./matrix.yaml"], "cpu"),
    ],
)
def test_the_accelerator_is_the_images_unless_one_is_named(slim, start, tmp_path, arguments, accelerator):
    (tmp_path / "matrix.yaml").write_text("version: 1\ntargets: {mine: {accelerator: cpu}}")
    (tmp_path / "matrix.yaml").chmod(0o777)  # as Docker Desktop mounts it
    run = start(slim, *arguments)
    assert run.target["accelerator"] == accelerator, run


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["--help"], 0, "Exit codes"),
        (["explain", "gpu-not-passed"], 0, "--gpus all"),
        (["diff", "a.json", "b.json"], 2, "cannot read a.json"),  # ours, not the system's
        (["init"], 1, "was not written"),
        (["--levle", "quick"], 2, "--level"),
        (["python3", "-c", "raise SystemExit('handed over')"], 1, "handed over"),
    ],
)
def test_other_commands(slim, start, arguments, code, said):
    run = start(slim, *arguments)
    assert (run.code, said in run.stdout + run.stderr) == (code, True), run


@pytest.mark.parametrize("user", [[], ["--user", USER]])
def test_it_runs_with_no_mount(slim, start, user):
    run = start(slim, mount=user)
    assert (run.code, "Reports are in" in run.stdout) == (1, True), run


def test_a_mount_of_another_user_names_the_option(slim, start, tmp_path):
    run = start(slim, mount=["--volume", f"{tmp_path}:/work"])
    assert (run.code, '--user "$(id -u):$(id -g)"' in run.stderr) == (3, True), run


DOCUMENTED = [
    line
    for page in ("README.md", "docs/images.md")
    for line in (ROOT / page).read_text().replace("\\\n", "").splitlines()
    if re.match(r"docker run .*gpu-validate", line)
]


@pytest.mark.parametrize("line", DOCUMENTED)
def test_the_documented_commands_reach_a_verdict(slim, engine, tmp_path, line):
    """With `slim` for each flavour, and without the devices that this machine lacks."""
    (tmp_path / "matrix.yaml").write_text("version: 1\ntargets: {node: {accelerator: cuda}}")
    line = re.sub(r"""--gpus \S+|--device \S+|--group-add (".*?"|\S+)""", "", line)
    line = re.sub(r"(?<= )(ghcr.io/org/)?gpu-validate(:\w+)?(?= |$)", f"--network=none {slim}", line, count=1)
    done = subprocess.run(["sh", "-c", line], cwd=tmp_path, env=os.environ | engine.env, capture_output=True)
    assert done.returncode == (0 if "explain" in line else 1), done
    assert (tmp_path / "gpu-validate-results/report.json").exists() == (":/work" in line)


def test_the_cpu_target_of_our_matrix_passes_through_the_entrypoint(cpu_target):
    assert (cpu_target.code, cpu_target.warnings) == (0, []), cpu_target
    assert cpu_target.target["python"].startswith("/opt/frameworks/")
    assert cpu_target.target["versions"]["torch"].endswith("+cpu")


def test_cpu_passes_with_no_arguments(cpu, start):
    run = start(cpu, docker=["--read-only", "--tmpfs", "/tmp"])
    assert (run.code, run.warnings, run.target["accelerator"]) == (0, [], "cpu"), run
    passed = {run.checks[id]["backend"] for id in run.having("passed")}
    assert passed >= {"torch", "tensorflow"}


def test_docker_stop_ends_a_run_with_its_reports(cpu, engine, tmp_path):
    tmp_path.chmod(0o777)
    options = ["--detach", "--network=none", f"--volume={tmp_path}:/work"]
    container = engine.docker("run", *options, cpu, "--level", "burn", "--framework", "torch")
    try:
        eventually(lambda: "python3" in engine.docker("top", container))
        engine.docker("stop", "--time=60", container)
        assert engine.docker("wait", container) == "143"
    finally:
        engine.docker("rm", "--force", container)
    assert json.loads((tmp_path / "gpu-validate-results/report.json").read_text())["verdict"] == "incomplete"


def test_a_source_change_rebuilds_no_framework_layer(cpu, build, checkout, engine, start, tmp_path):
    changed = shutil.copytree(checkout, tmp_path / "changed")
    (changed / "runner/gpu_validate/version.py").write_text('__version__ = "99.0"\n')
    again = build("test/changed", "--build-arg=FLAVOR=cpu", "--build-arg=VERSION=99.0", context=changed)
    assert "99.0" in start(again, "--version").stdout
    old, new = (inspect(engine, image)["RootFS"]["Layers"] for image in (cpu, again))
    ours = 3  # the runner, the entrypoint and /work
    assert old[:-ours] == new[:-ours]
    sizes = engine.docker("history", "--human=false", "--format={{.Size}}", again).split()
    assert sum([size for size in map(int, sizes) if size][:ours]) < SLIM_BUDGET
