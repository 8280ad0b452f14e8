version: 1
defaults:                       # any target key; mappings merge, lists and scalars are replaced
  timeout: 10m                  # the whole target, pull and build aside
  check-timeout: 2m             # one check, or one import
targets:
  local:
    accelerator: auto
    python: .venv/bin/python    # paths on the host are relative to this file
  cpu:
    build: {context: ., args: {FLAVOR: cpu}}     # through the docker command, so that BuildKit files work
    accelerator: cpu
    frameworks: [torch, tensorflow]
  wheels:
    matrix: {torch: [2.13.0, 2.14.1], cuda: [12.6, 13.2], exclude: [{torch: 2.13.0, cuda: 13.2}]}
    image: pytorch/pytorch:${{ matrix.torch }}-cuda${{ matrix.cuda }}-cudnn9-runtime
    accelerator: cuda
    hardware: false             # judge the image alone, on a runner with no GPU
    supports: {archs: [sm_80, sm_90], driver: 580.65}     # the GPUs and the oldest driver it must run on
    expect: {cuda: "${{ matrix.cuda }}", packages: ["torch==${{ matrix.torch }}"], imports: [torchvision]}
  node:
    image: registry.example/train:${{ env.TAG }}
    pull: missing               # always | missing | never
    accelerator: cuda
    level: standard
    runs-on: [self-hosted, h100]
    env: {NCCL_DEBUG: WARN}
    docker: {gpus: all, shm-size: 8g, user: 1000, network: none}     # shm-size defaults to 2g
    pytest: [tests/gpu]
    expect: {gpus: 8, gpu-name: "*H100*", gpu-memory: ">=79GiB", driver: ">=580", python: 3.12, shm: ">=8GiB"}
waivers:
  - {cause: flush-to-zero, target: "wheels*", reason: fixed in the next base image, until: 2027-02-01}
