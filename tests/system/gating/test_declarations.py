"""All that a target declares is judged, and nothing empty or misspelt is read as left out."""

import json

import pytest

import gpu_validate
from tests.support.cli import run, run_matrix
from tests.support.envs import Env

BARE = ("--accelerator", "cpu", "--framework", "none")


@pytest.fixture
def env(tmp_path):
    return Env(tmp_path, layered=False)


@pytest.mark.parametrize(
    "flag", ["--image", "--accelerator", "--expect-gpus", "--suite", "--framework", "--python"]
)
def test_an_empty_flag(tmp_path, flag):
    result = run(tmp_path, "--accelerator", "cuda", flag, "")
    assert (result.code, f"{flag}: has no value" in result.stderr) == (2, True), result


@pytest.mark.parametrize(
    "name", ["accelerator", "expect_gpus", "suite", "framework", "level", "require", "hardware"]
)
def test_an_empty_argument(name):
    with pytest.raises(gpu_validate.UsageError, match="has no value"):
        gpu_validate.validate(**{name: ""})


ROWS = "targets:\n  t:\n    accelerator: cpu\n    image: ${{{{ matrix.{} }}}}\n    matrix:\n      {}\n"


@pytest.mark.parametrize(
    ("key", "rows", "said"),
    [
        (
            "image",
            "include: [{image: a}, {imgae: b}]",
            "6: matrix: nothing reads 'imgae'; did you mean image?",
        ),
        ("image", "{image: [a], include: [{img: b}]}", "nothing reads 'img'; did you mean image?"),
        (
            "s.image",
            "s: [{name: a, image: a}, {name: b, imgae: b}]",
            "nothing reads 'imgae'; did you mean image?",
        ),
        ("image", "include: [{name: a, image: a}, {name: b, image: }]", "image: has no value"),
    ],
)
def test_a_slip_in_a_row_does_not_make_it_local(tmp_path, key, rows, said):
    result = run_matrix(tmp_path, ROWS.format(key, rows))
    assert (result.code, said in result.stderr) == (2, True), result


@pytest.mark.parametrize(
    "rows",
    [
        "include: [{name: a, image: a, images: 2}, {name: b, images: 0}]",
        "include: [{image: a}, {name: b, image: null}]",
    ],
)
def test_a_row_may_leave_a_key_out_on_purpose(tmp_path, rows):
    (tmp_path / "matrix.yaml").write_text(ROWS.format("image", rows))
    planned = json.loads(run(tmp_path, "plan", "matrix.yaml", "--format", "json").stdout)["targets"]
    assert [target["where"] for target in planned] == ["image a", "local"]


@pytest.mark.parametrize(
    ("requirement", "said", "fix"),
    [
        ("mine[fast]", None, None),
        ("Mine[Fast, all]>=1", "mine[all] needs absent, which is not installed", "install 'mine[all]==1.0'"),
        ("mine[new]", "mine[new] needs helper>=2, and 1.0 is installed", "install 'mine[new]==1.0'"),
        ("mine[no-such-extra]", "mine has no extra no-such-extra; it has fast, gpu, new, all", "Correct"),
    ],
)
def test_extras(tmp_path, env, requirement, said, fix):
    requires = ['helper; extra == "fast"', 'windows; extra == "fast" and sys_platform == "win32"']
    requires += ['absent; extra == "gpu"', 'helper>=2; extra == "new"', 'mine[fast,gpu]; extra == "all"']
    env.add_distribution("mine", "1.0", {"mine.py": ""}, requires=requires)
    with (env.site / "mine-1.0.dist-info/METADATA").open("a") as metadata:
        metadata.writelines(f"Provides-Extra: {extra}\n" for extra in ("fast", "gpu", "new", "all"))
    env.add_distribution("helper", "1.0", {"helper.py": ""})
    result = run(tmp_path, *BARE, "--python", env.python, "--require", requirement)
    assert [cause["summary"] for cause in result.target["causes"]] == ([said] if said else []), result
    assert result.code == (1 if said else 0)
    assert not said or fix in result.cause["fix"]


@pytest.mark.tier("frameworks")
def test_the_cuda_extra_of_tensorflow_on_its_cpu_build(tmp_path):
    result = run(tmp_path, *BARE, "--require", "tensorflow[and-cuda]")
    assert (result.code, result.causes) == (1, ["package-missing"])
    assert "uninstall --yes tensorflow-cpu" in result.cause["fix"]


@pytest.mark.parametrize("stub", [{}, {"nvidia/__init__.py": ""}], ids=["CUDA 13", "CUDA 12"])
def test_a_wheel_of_libraries_is_judged_by_its_files(tmp_path, env, stub):
    library = {"nvidia/cudnn/lib/libcudnn.so.9": env.python.read_bytes()}
    top_level = {"nvidia_cudnn_cu13-9.0.dist-info/top_level.txt": "nvidia\n"}
    env.add_distribution("nvidia-cudnn-cu13", "9.0", library | top_level | stub)
    command = (*BARE, "--python", env.python, "--require", "nvidia-cudnn-cu13>=9")
    assert run(tmp_path, *command).code == 0
    env.write(*library, env.python.read_bytes()[:2000])
    assert run(tmp_path, *command).causes == ["file-corrupt"]


@pytest.mark.parametrize(
    ("suites", "reason"),
    [("collectives", "needs a working torch"), ("memory,health", "needs a working CUDA")],
)
def test_named_suites_that_run_nothing(tmp_path, suites, reason):
    result = run(tmp_path, *BARE, "--require", "pip", "--suite", suites)
    assert (result.code, result.causes) == (3, ["nothing-to-check"]), result
    assert f"ran nothing: {reason}" in result.cause["summary"]


@pytest.mark.tier("frameworks")
def test_a_named_suite_must_run_unless_the_target_rules_it_out(tmp_path):
    command = ("--accelerator", "cpu", "--framework", "tensorflow", "--suite", "finite")
    assert run(tmp_path, *command, "--suite", "memory").code == 0
    assert run(tmp_path, *command, "--suite", "collectives").code == 3


def test_a_floor_without_hardware_is_a_skipped_check(tmp_path):
    target = (
        "accelerator: cpu, hardware: false, frameworks: [], expect: {packages: pip, bandwidth: {peer: 9}}"
    )
    result = run_matrix(tmp_path, f"targets: {{t: {{{target}}}}}")
    assert (result.code, result.checks["bandwidth.expect[peer]"]["status"]) == (0, "skipped")
