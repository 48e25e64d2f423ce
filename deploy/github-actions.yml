# Runs a project's CUDA tests on a runner with no GPU. Copy it to .github/workflows/cuda.yml, and set the repository's
# variables SIMGPU_REPOSITORY (OWNER/NAME of a copy of simgpu) and SIMGPU_COMMIT.
name: CUDA tests
on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      IMAGE: simgpu
    steps:
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.SIMGPU_REPOSITORY }}
          ref: ${{ vars.SIMGPU_COMMIT }}
      - uses: docker/setup-buildx-action@v3
      # Only the first run compiles simgpu.
      - uses: docker/build-push-action@v6
        with:
          context: .
          file: deploy/Dockerfile
          target: client
          tags: ${{ env.IMAGE }}
          load: true
          cache-from: type=gha
          cache-to: type=gha

      - uses: actions/checkout@v5
      - name: Build and test on a simulated Tesla K20X
        run: docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/work" "$IMAGE" run --device k20x -- make test
