# yaml-language-server: $schema=schemas/matrix.schema.json
# This project's own targets: its environment, and its three images. docs/matrix.md has every key.
#   gpu-validate plan matrix.yaml                             check this file, and list them
#   gpu-validate matrix.yaml --target local                   run one
#   gpu-validate matrix.yaml --target cuda --no-hardware      judge an image on a machine with no GPU
version: 1

defaults:
  frameworks: [torch, tensorflow]     # each must be installed, and compute on every device
  level: quick                        # `standard` adds memory and bandwidth tests, and `burn` a burn-in
  expect:
    python: ">=3.10"
    packages: ["torch>=2.4", numpy]   # each must import, at such a version

x-image: &image
  context: .
  network: host
x-base: &base "${{ env.BASE_IMAGE || 'python:3.12-slim-bookworm' }}"

targets:
  # The active environment, or ./.venv.
  local:
    accelerator: auto                 # the GPUs that are present, or else the CPU

  cpu:
    accelerator: cpu
    build: {<<: *image, args: {FLAVOR: cpu, BASE_IMAGE: *base}}
    suites: [scatter, finite, compute, dataloader]      # by name, instead of a level

  cuda:
    accelerator: cuda
    build: {<<: *image, args: {FLAVOR: cuda, BASE_IMAGE: *base}}
    supports: {archs: [sm_80, sm_90]} # the wheels must have code for these, whichever GPU is here

  rocm:
    accelerator: rocm
    build: {<<: *image, args: {FLAVOR: rocm, BASE_IMAGE: *base}}
