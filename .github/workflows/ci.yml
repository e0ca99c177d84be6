name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version-file: .python-version }
      - uses: mamba-org/setup-micromamba@v2
      - name: Use the runner's Chrome, as Ubuntu's Chromium is a snap
        run: command -v chromium || sudo ln -s "$(command -v google-chrome)" /usr/local/bin/chromium
      - run: .ci/run
      - name: Install an OpenID provider, for which the test makes its own settings
        run: |
          echo "glewlwyd glewlwyd/config_type select No configuration" | sudo debconf-set-selections
          sudo DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends dbconfig-no-thanks glewlwyd
      - run: make test-long test-cuda12
        env: { ORTSITE_TEST_REQUIRE: "programs,hub" }
      - name: Check that the tag is the project's version
        if: github.ref_type == 'tag'
        run: test "ortsite ${GITHUB_REF_NAME#v}" = "$(.venv/bin/ortsite --version)"

  images:
    needs: test
    strategy:
      fail-fast: false
      matrix:
        include:
          - { variant: cpu, arch: amd64, runner: ubuntu-24.04 }
          - { variant: cpu, arch: arm64, runner: ubuntu-24.04-arm }
          - { variant: cuda12, arch: amd64, runner: "${{ github.event_name == 'push' && vars.GPU_RUNNER || 'ubuntu-24.04' }}" }
          - { variant: cuda13, arch: amd64, runner: "${{ github.event_name == 'push' && vars.GPU_RUNNER || 'ubuntu-24.04' }}" }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions: { contents: read, packages: write }
    env:
      VARIANT: ${{ matrix.variant }}
      ARCH: ${{ matrix.arch }}
      # With no runner that has a GPU, and for pull requests, the CUDA images are tried on the CPU.
      DEVICE: ${{ matrix.runner == vars.GPU_RUNNER && 'cuda' || 'cpu' }}
    steps:
      - uses: actions/checkout@v5
      - run: docker build --file docker/Dockerfile --build-arg VARIANT --tag "ortsite:$VARIANT" .
      - run: docker/smoke.sh "ortsite:$VARIANT" "$DEVICE"
      - if: github.ref_type == 'tag'
        uses: docker/login-action@v3
        with: { registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}" }
      - name: Push the very image that was tried
        if: github.ref_type == 'tag'
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$VARIANT-$ARCH
          docker tag "ortsite:$VARIANT" "$image"
          docker push "$image"

  publish:
    needs: images
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions: { packages: write }
    steps:
      - uses: docker/login-action@v3
        with: { registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}" }
      - name: Name each variant, over its architectures
        run: |
          repository=ghcr.io/${GITHUB_REPOSITORY,,}
          for variant in cpu cuda12 cuda13; do
            image=$repository:${GITHUB_REF_NAME#v}-$variant
            parts=("$image-amd64")
            if [[ $variant == cpu ]]; then parts+=("$image-arm64"); fi
            docker buildx imagetools create --tag "$image" --tag "$repository:$variant" "${parts[@]}"
          done
