# Push an image only if it computes on real GPUs, and has lost nothing since the last release.
# ci/baseline.json is the report.json of that release.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  release:
    runs-on: [self-hosted, gpu]
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: docker build --tag candidate .
      - id: gate
        uses: org/gpu-validate@v1
        with:
          image: candidate
          level: standard
          baseline: ci/baseline.json
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.gate.outputs.report }}
        with:
          name: report
          path: gpu-validate-results
      - name: Push the very image that was tested
        env:
          TESTED: ${{ steps.gate.outputs.image-id }}
          TOKEN: ${{ github.token }}
        run: |
          name="ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker tag "$TESTED" "$name"
          docker push "$name"
