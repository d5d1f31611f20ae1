# Sweeps fresh seeds of every commit on several machines, then judges the shards as one sweep.
# docs/ci.md says how to adapt it.
name: Sweep

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: cargo test --release --locked --test seedfall golden
      - run: cargo build --release --locked
      - uses: actions/upload-artifact@v4
        with:
          name: binary
          path: target/release/seedfall

  shard:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      NUMBER: ${{ matrix.shard }}
      SHARDS: ${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: binary
          path: target/release
      # A shard that wrote its report has done its job: the verdict and the annotations are the merge's.
      - name: Sweep
        run: |
          chmod +x target/release/seedfall
          mkdir seedfall-out
          env -u GITHUB_ACTIONS target/release/seedfall sweep \
            --start "$GITHUB_SHA" --shard "$NUMBER/$SHARDS" --budget 10min --json \
            > "seedfall-out/shard-$NUMBER.json" || test -s "seedfall-out/shard-$NUMBER.json"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: seedfall-out
          overwrite: true

  merge:
    needs: shard
    # A skipped job counts as a success, so this one runs even if an earlier job failed.
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: binary
          path: target/release
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
          path: seedfall-out
      - name: Merge
        run: |
          chmod +x target/release/seedfall
          target/release/seedfall merge seedfall-out/shard-*.json --junit seedfall-out/junit.xml
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: seedfall-out
          path: seedfall-out
          overwrite: true
