"""Which devices a container is given. No engine here has GPUs, so the requests themselves are compared."""

import os
from types import SimpleNamespace

import pytest

from gpu_validate.launch.container import devices
from gpu_validate.launch.transcript import ObstacleError
from gpu_validate.matrix.load import load
from gpu_validate.matrix.options import Options
from gpu_validate_suites.probes.gpu import amdgpu, kfd, presence

NVIDIA_RUNTIME = {"Runtimes": {"nvidia": {}}}
ONLY_CDI = {"DiscoveredDevices": [{"Source": "cdi", "ID": "nvidia.com/gpu=0"}]}


@pytest.fixture
def grant(tmp_path, monkeypatch):
    def grant(keys, host="cpu", info=None, local=True):
        monkeypatch.setattr(presence, "resolve", lambda accelerator, hardware: host)
        monkeypatch.setattr(presence, "in_container", lambda: False)
        (tmp_path / "m.yaml").write_text(f"{{version: 1, targets: {{a: {{image: x, {keys}}}}}}}")
        (target,) = load(tmp_path / "m.yaml", Options()).targets
        return devices.grant(target, SimpleNamespace(is_local=local, info=info or {}))

    return grant


def flags(given):
    """As `docker run` would be told."""
    words = [f"--device {path}" for path in given.paths]
    for request in given.requests:
        if request["Driver"] == "cdi":
            words += [f"--device {name}" for name in request["DeviceIDs"]]
        else:
            assert request["Capabilities"] == [["gpu"]]
            assert not (request["Count"] and request["DeviceIDs"])
            words.append(
                f"--gpus {request['DeviceIDs'] or {-1: 'all'}.get(request['Count'], request['Count'])}"
            )
    return " ".join(words)


@pytest.mark.parametrize(
    ("keys", "circumstances", "expected"),
    [
        ("accelerator: cuda", {}, "--gpus all"),
        ("accelerator: cuda, docker: {gpus: 2}", {}, "--gpus 2"),
        ("accelerator: cuda, docker: {gpus: [1, GPU-ab]}", {}, "--gpus ['1', 'GPU-ab']"),
        ("accelerator: cuda, docker: {gpus: none}", {}, ""),
        ("accelerator: cuda, docker: {gpus: [nvidia.com/gpu=1]}", {}, "--device nvidia.com/gpu=1"),
        ("accelerator: cuda, docker: {devices: [nvidia.com/gpu=all]}", {}, "--device nvidia.com/gpu=all"),
        (
            "accelerator: cuda, docker: {devices: [/dev/infiniband]}",
            {},
            "--device /dev/infiniband --gpus all",
        ),
        ("accelerator: cuda", {"info": ONLY_CDI}, "--device nvidia.com/gpu=all"),
        ("accelerator: cuda", {"info": ONLY_CDI | NVIDIA_RUNTIME}, "--gpus all"),
        (
            "accelerator: cuda, docker: {gpus: 1}",
            {"info": {"BuildahVersion": "1"}},
            "--device nvidia.com/gpu=0",
        ),
        ("accelerator: cuda, hardware: false, docker: {gpus: all, devices: [/dev/x]}", {"host": "cuda"}, ""),
        ("accelerator: rocm", {}, "--device /dev/kfd --device /dev/dri"),
        ("accelerator: xpu", {}, "--device /dev/dri"),
        ("accelerator: cpu", {"host": "cuda"}, ""),
        ("accelerator: cpu, docker: {gpus: all}", {"host": "cuda"}, "--gpus all"),
        ("accelerator: gpu", {}, "--gpus all"),
        ("accelerator: gpu", {"host": "rocm"}, "--device /dev/kfd --device /dev/dri"),
        ("accelerator: auto", {"info": NVIDIA_RUNTIME}, ""),
        ("accelerator: auto", {"host": "cuda"}, "--gpus all"),
        ("accelerator: auto", {"host": "cuda", "local": False}, ""),
        ("accelerator: auto", {"info": NVIDIA_RUNTIME, "local": False}, "--gpus all"),
    ],
)
def test_the_request(grant, keys, circumstances, expected):
    assert flags(grant(keys, **circumstances)) == expected


def test_auto_must_reach_the_gpu_that_the_host_has(grant):
    assert grant("accelerator: auto", host="cuda").accelerator == "cuda"


def test_a_default_runtime_brings_no_gpu_into_a_target_without_hardware(grant):
    assert grant("accelerator: cuda, hardware: false").env == {"NVIDIA_VISIBLE_DEVICES": "void"}
    assert grant("accelerator: cuda").env == {}


def test_some_amd_gpus_and_their_groups(grant, monkeypatch, tmp_path):
    nodes = [tmp_path / f"renderD{minor}" for minor in (128, 136)]
    for node in nodes:
        node.touch()
    group = os.getgid() or 993
    os.chown(nodes[1], -1, group)
    gpus = [
        {"pci": "0000:ff:1f.0", "arch": "gfx942", "render": str(node), "integrated": False} for node in nodes
    ]
    monkeypatch.setattr(kfd, "gpus", lambda: gpus)
    given = grant("accelerator: rocm, docker: {gpus: [1]}")
    assert given.paths == ["/dev/kfd", str(nodes[1])]
    assert str(group) in given.groups
    assert grant("accelerator: rocm, docker: {gpus: 1}").paths == ["/dev/kfd", str(nodes[0])]
    with pytest.raises(ObstacleError, match="the host has 2"):
        grant("accelerator: rocm, docker: {gpus: 3}")
    monkeypatch.setattr(amdgpu, "sample", lambda pci, keys: {"uuid": "GPU-1234"})  # as partitions share one
    assert grant("accelerator: rocm, docker: {gpus: [GPU-1234]}").paths == ["/dev/kfd", *map(str, nodes)]


@pytest.mark.tier("docker")
@pytest.mark.skipif(presence.resolve("auto", hardware=True) != "cpu", reason="needs a machine with no GPU")
def test_an_engine_that_refuses_the_devices_fails_the_target(docker):
    targets = {name: docker.target(accelerator=name) for name in ("cuda", "rocm", "gpu")}
    targets["other"] = docker.target(docker={"devices": ["/dev/no-such-device"]})
    run = docker.run(targets)
    assert run.code == 1
    causes = {name: [cause["id"] for cause in target["causes"]] for name, target in run.targets.items()}
    assert causes == {"cuda": ["no-gpu"], "rocm": ["no-gpu"], "gpu": ["no-gpu"], "other": ["device-refused"]}
    assert all(target["image"] and "host" in target["facts"] for target in run.targets.values())
