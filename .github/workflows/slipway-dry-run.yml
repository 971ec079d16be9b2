# Written by `slipway init`. Rehearses the next release, with no secret and no write.
name: Release dry run

on:
  pull_request:
  # A tag's run can read only the default branch's caches. This fills them.
  push:
    branches: ['main']
    paths: ['**/go.mod', '**/go.sum', 'slipway.yaml']

permissions: {}

concurrency:
  group: slipway-dry-run-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  # Builds Slipway once. The other jobs take it from here and check its checksum.
  setup:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      program: ${{ steps.slipway.outputs.program }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: slipway
        uses: ./.github/actions/release
        with:
          install-only: true
          share: true
          cache: true

  plan:
    needs: [setup]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      matrix: ${{ steps.matrix.outputs.matrix }}
      tag: ${{ steps.matrix.outputs.tag }}
      commit: ${{ steps.matrix.outputs.commit }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/release
        with:
          install-only: true
          program: ${{ needs.setup.outputs.program }}
      - name: Check the tag, and list the jobs
        id: matrix
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: slipway matrix --dry-run

  shard:
    name: shard (${{ matrix.shard }})
    needs: [setup, plan]
    strategy:
      matrix: ${{ fromJSON(needs.plan.outputs.matrix).build }}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - id: go
        uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version-file: 'go.mod'
          cache: false # it has one key, and each platform needs its own
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          # The configuration holds the build's flags. A new version of Go starts empty, so the caches do not grow for ever.
          key: >-
            slipway-go-${{ matrix.shard }}-nodwarf-${{ steps.go.outputs.go-version }}-${{ hashFiles('**/go.mod', '**/go.sum', 'slipway.yaml') }}
          restore-keys: slipway-go-${{ matrix.shard }}-nodwarf-${{ steps.go.outputs.go-version }}-
          path: |
            ~/.cache/go-build
            ~/go/pkg/mod
      - uses: ./.github/actions/release
        with:
          install-only: true
          program: ${{ needs.setup.outputs.program }}
      - name: Compile
        env:
          GITHUB_TOKEN: ${{ github.token }}
          INPUT_TAG: ${{ needs.plan.outputs.tag }}
          INPUT_SHARD: ${{ matrix.shard }}
        run: slipway build "$INPUT_TAG" --dry-run --shard="$INPUT_SHARD" --out="$RUNNER_TEMP/out"
      - id: upload
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: slipway-shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/out
          overwrite: true
          if-no-files-found: ignore # a sealed tag is neither built nor tested again
          retention-days: 7

  build:
    needs: [setup, plan, shard]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: read
    outputs:
      artifact: ${{ steps.upload.outputs.artifact-id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - id: go
        uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version-file: 'go.mod'
          cache: false # it has one key, and each platform needs its own
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          # The configuration holds the build's flags. A new version of Go starts empty, so the caches do not grow for ever.
          key: >-
            slipway-go-build-nodwarf-${{ steps.go.outputs.go-version }}-${{ hashFiles('**/go.mod', '**/go.sum', 'slipway.yaml') }}
          restore-keys: slipway-go-build-nodwarf-${{ steps.go.outputs.go-version }}-
          path: |
            ~/.cache/go-build
            ~/go/pkg/mod
      - uses: ./.github/actions/release
        with:
          install-only: true
          program: ${{ needs.setup.outputs.program }}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: slipway-shard-*
          merge-multiple: true
          path: ${{ runner.temp }}/in
      - name: Build
        env:
          GITHUB_TOKEN: ${{ github.token }}
          INPUT_TAG: ${{ needs.plan.outputs.tag }}
        run: slipway build "$INPUT_TAG" --dry-run --results="$RUNNER_TEMP/in" --out="$RUNNER_TEMP/out"
      - id: upload
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: slipway-build
          path: ${{ runner.temp }}/out
          overwrite: true
          if-no-files-found: ignore # a sealed tag is neither built nor tested again
          retention-days: 7

  gate:
    name: gate (${{ matrix.suite }})
    needs: [setup, plan, build]
    strategy:
      fail-fast: false # so that only the suites that failed have to run again
      matrix: ${{ fromJSON(needs.plan.outputs.matrix).gate }}
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - id: go
        uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version-file: 'go.mod'
          cache: false # it has one key, and each platform needs its own
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          # The configuration holds the build's flags. A new version of Go starts empty, so the caches do not grow for ever.
          key: >-
            slipway-go-gate-nodwarf-${{ steps.go.outputs.go-version }}-${{ hashFiles('**/go.mod', '**/go.sum', 'slipway.yaml') }}
          restore-keys: slipway-go-gate-nodwarf-${{ steps.go.outputs.go-version }}-
          path: |
            ~/.cache/go-build
            ~/go/pkg/mod
      - uses: ./.github/actions/release
        with:
          install-only: true
          program: ${{ needs.setup.outputs.program }}
      - if: ${{ needs.build.outputs.artifact }}
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.build.outputs.artifact }} # by id, since any job can replace a name
          path: ${{ runner.temp }}/in
      - name: Test
        env:
          GITHUB_TOKEN: ${{ github.token }}
          INPUT_TAG: ${{ needs.plan.outputs.tag }}
          INPUT_SUITE: ${{ matrix.suite }}
        run: >-
          slipway gate "$INPUT_TAG" --dry-run --suite="$INPUT_SUITE"
          --results="$RUNNER_TEMP/in" --out="$RUNNER_TEMP/out"
      - id: upload
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: slipway-gate-${{ matrix.suite }}
          path: ${{ runner.temp }}/out
          overwrite: true
          if-no-files-found: ignore # a sealed tag is neither built nor tested again
          retention-days: 7
      - if: ${{ failure() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: evidence-${{ matrix.suite }}
          path: 'dist/gate'
          overwrite: true
          if-no-files-found: ignore

  rehearse:
    needs: [setup, plan, build, gate]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: slipway-gate-*
          merge-multiple: true
          path: ${{ runner.temp }}/in
      - if: ${{ needs.build.outputs.artifact }}
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.build.outputs.artifact }} # by id, since any job can replace a name
          path: ${{ runner.temp }}/in
      - uses: ./.github/actions/release
        with:
          dry-run: true
          program: ${{ needs.setup.outputs.program }}
          tag: ${{ needs.plan.outputs.tag }}
          results: ${{ runner.temp }}/in
