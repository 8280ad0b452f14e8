# yaml-language-server: $schema=schemas/matrix.schema.json
# This project's own targets: its environment, and its three images. Pick one with --target.
version: 1
defaults:
  frameworks: [torch, tensorflow]
targets:
  local:
    accelerator: auto
  cpu:
    accelerator: cpu
    build:
      context: .
      network: host
      args: {FLAVOR: cpu, BASE_IMAGE: "${{ env.BASE_IMAGE || 'python:3.12-slim-bookworm' }}"}
  cuda:
    accelerator: cuda
    build:
      context: .
      network: host
      args: {FLAVOR: cuda, BASE_IMAGE: "${{ env.BASE_IMAGE || 'python:3.12-slim-bookworm' }}"}
  rocm:
    accelerator: rocm
    build:
      context: .
      network: host
      args: {FLAVOR: rocm, BASE_IMAGE: "${{ env.BASE_IMAGE || 'python:3.12-slim-bookworm' }}"}
