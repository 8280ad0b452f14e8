# The targets of fleet.yml. A label that only one runner has sends a target to that machine.
version: 1
targets:
  node:
    matrix: {name: [gpu-01, gpu-02, gpu-03]}
    runs-on: [self-hosted, "${{ matrix.name }}"]
    accelerator: cuda
    level: standard
    expect: {gpus: 8}
