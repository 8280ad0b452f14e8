# Judge the image of every pull request on a hosted runner, which has no GPU.
name: Image
on: pull_request
permissions:
  contents: read

jobs:
  image:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: docker build --tag candidate .
      - uses: org/gpu-validate@v1
        with:
          image: candidate
          accelerator: cuda
          hardware: false
          require: |
            torch>=2.10
            torchvision
