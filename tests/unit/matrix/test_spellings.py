"""However a file is saved or typed, it means what the clean one does."""

import operator
import re
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).with_name("example.yaml").read_text()
KEYS = r"\b(check-timeout|runs-on|shm-size|gpu-name|gpu-memory|accelerator|targets|expect|exclude|until):"

FORMS = {
    "bom": EXAMPLE.encode("utf-8-sig"),
    "crlf": EXAMPLE.replace("\n", "\r\n"),
    "cr": EXAMPLE.replace("\n", "\r"),
    **{name: EXAMPLE.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "latin comment": ("# café\n" + EXAMPLE).encode("cp1252"),
    "document marks": f"---\n{EXAMPLE}...\n---\n",
    "upper case": re.sub(KEYS, lambda key: key[0].upper(), EXAMPLE),
    "underscores": re.sub(KEYS, lambda key: key[0].replace("-", "_"), EXAMPLE),
    "camel case": re.sub(KEYS, lambda key: re.sub("-(.)", lambda dash: dash[1].upper(), key[0]), EXAMPLE),
    "one for a list": EXAMPLE.replace("[tests/gpu]", "tests/gpu").replace("[torchvision]", "torchvision"),
    "tight expressions": EXAMPLE.replace("${{ matrix.cuda }}", "${{Matrix.CUDA}}"),
    "anchors": "x-a: &a {accelerator: cpu, level: standard}\nx-b: &b {level: burn, pull: missing}\n"
    + EXAMPLE.replace("    level: standard\n", "    <<: [*a, *b]\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_file(project, form):
    assert FORMS[form] != EXAMPLE
    content = FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode()
    dumps = [[repr(part) for part in project.load(text)] for text in (content, EXAMPLE)]
    assert dumps[0] == dumps[1]


@pytest.mark.parametrize(
    ("key", "spellings", "meaning"),
    [
        ("timeout", ["90", "90s", "1m30s", "1.5m", "1 min 30 sec", "90 Seconds", "'90.0'"], 90),
        ("hardware", ["false", "False", "no", "OFF", "'false'", "0"], False),
        ("accelerator", ["cuda", "CUDA", "nvidia", "' cuda '"], "cuda"),
        (
            "frameworks",
            ["[torch, tensorflow]", "torch, tensorflow", "[PyTorch, TF, torch]"],
            ("torch", "tensorflow"),
        ),
        ("frameworks", ["[]", "none", "[None]"], ()),
        ("runs-on", ["[a b, c]", "a b, c"], ("a b", "c")),
        ("docker.shm-size", ["8GiB", "8 gib", "8g", "8G", "8Gi", "8192m", "8589934592"], 8 << 30),
        ("docker.memory", ["8GB", "8 gb", "0.008TB"], 8 * 10**9),
        ("docker.user", ["1000:10", "'1000:10'"], "1000:10"),
        ("docker.entrypoint", ["''"], ""),
        ("docker.gpus", ["all", "ALL", "[all]"], "all"),
        ("docker.gpus", ["none", "[]"], "none"),
        ("docker.gpus", ["2"], 2),
        ("docker.gpus", ["[0, 2]", "0,2", "device=0,2"], ("0", "2")),
        ("docker.gpus", ["nvidia.com/gpu=all"], ("nvidia.com/gpu=all",)),
        ("supports.archs", ["sm_90", "9.0", "90", "SM90", "9.0+PTX", "[sm_90a, 9.0]"], ("sm_90",)),
        ("supports.archs", ["[sm_80, sm_120]", "8.0;12.0", "80 120"], ("sm_80", "sm_120")),
        ("supports.driver", ["570.10", "'>=570.10'", "R570.10"], "570.10"),
        ("expect.python", ["3.10", "v3.10", "3.10.x", "3.10.*", "!!str 3.10"], "3.10"),
        ("expect.driver", ["'>=580,<600'", "'>= 580, < v600'"], ">=580,<600"),
        ("expect.bandwidth.host", ["20", "20GB/s", "20 gb/s", "'>=20000MB/s'"], 20),
    ],
)
def test_spellings_of_a_value(project, key, spellings, meaning):
    for spelling in spellings:
        nested = "\n".join("  " * depth + f"{name}:" for depth, name in enumerate(key.split(".")))
        target = project.target(f"image: a\n{nested} {spelling}")
        assert operator.attrgetter(key.replace("-", "_"))(target) == meaning, spelling


def test_short_forms(project):
    assert project.target("slurm: 4").slurm.nodes == 4
    assert project.target("slurm: gpu[01-02]").slurm.nodes == "gpu[01-02]"
    slurm = project.target("slurm: {nodes: [a1, b2], args: --qos 'a b'}").slurm
    assert (slurm.nodes, slurm.args, slurm.queue_timeout) == ("a1,b2", ("--qos", "a b"), 300)
    tests = project.target("pytest: {paths: a, args: -k fast}").pytest
    assert (tests.paths, tests.args) == ((project.folder / "a",), ("-k", "fast"))
    amd = project.target("accelerator: rocm\nsupports: {archs: ['GFX90A:xnack-', gfx1100]}")
    assert amd.supports.archs == ("gfx90a", "gfx1100")


def test_variables_stay_as_typed(project):
    target = project.target("env: {a_B: 010, ON: yes, V: 3.10, E: '', S: ' x '}")
    assert target.env == {"a_B": "010", "ON": "yes", "V": "3.10", "E": "", "S": " x "}


@pytest.mark.parametrize(
    ("key", "written", "shown", "met", "unmet"),
    [
        ("gpus", "8", "8", [8], [7, 9]),
        ("gpus", "0", "0", [0], [1]),
        ("gpus", "'>= 2, <5,!=3'", ">=2,<5,!=3", [2, 4], [1, 3, 5]),
        ("gpu_memory", "80 gb", ">=80GB", [80 * 10**9, 80 << 30], [80 * 10**9 - 1]),
        ("shm", "'<1.5g'", "<1536MiB", [1 << 30], [3 << 29]),
        ("gpu_name", "'*h100*'", "*h100*", ["NVIDIA H100 80GB HBM3"], ["NVIDIA H200"]),
        ("driver", "580", "580", ["580.65.06"], ["58.0", "5800"]),
    ],
)
def test_expectations(project, key, written, shown, met, unmet):
    wanted = getattr(project.target(f"expect: {{{key}: {written}}}").expect, key)
    assert f"{wanted}" == shown
    assert all(map(wanted.met_by, met))
    assert not any(map(wanted.met_by, [*unmet, None]))
