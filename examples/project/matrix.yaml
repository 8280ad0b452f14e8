# From this folder: gpu-validate matrix.yaml --target local
# Two of the tests go wrong on purpose, to show how that is reported.
version: 1
defaults:
  accelerator: auto
  pytest: [tests]
targets:
  local: {}
  image:
    image: pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime  # it need not have pytest
