name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # As root on Debian, `make test` installs what it needs, Apache ZooKeeper among it. The
      # runner lends its Docker engine and its tools for kind.
      - name: make test
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          lent=(--volume /var/run/docker.sock:/var/run/docker.sock)
          for tool in docker kind kubectl helm; do
            lent+=(--volume "$(command -v "$tool"):/usr/local/bin/$tool:ro")
          done
          docker run --rm --privileged --network host "${lent[@]}" \
            --volume "$PWD:$PWD" --workdir "$PWD" "rust:$rust-bookworm" bash -ec '
              git config --global --add safe.directory "$PWD"
              rustup component add clippy rustfmt
              CARGO_INCREMENTAL=0 make test'
