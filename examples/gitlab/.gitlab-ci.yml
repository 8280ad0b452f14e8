# Validate a GPU runner. Its config.toml needs `gpus = "all"` under [runners.docker].
gpu-validate:
  tags: [gpu]
  image: ghcr.io/org/gpu-validate:cuda
  script:
    - gpu-validate --level standard
  artifacts:
    when: always
    paths: [gpu-validate-results]
    reports:
      junit: gpu-validate-results/junit.xml
