# Written by `slipway init`. Only the jobs tag and publish hold secrets, and they run none of the project's code.
name: Release
run-name: ${{ inputs.dry-run && 'Rehearse' || 'Release' }} ${{ inputs.tag || github.ref_name }}

on:
  push:
    tags:
      - 'v[0-9]*'
  workflow_dispatch:
    inputs:
      dry-run:
        description: Dry run (publish nothing)
        type: boolean
        default: true
      tag:
        description: A tag to release or to finish. Leave it empty to sign the next one.
        type: string
      channel:
        description: The next tag's channel
        type: choice
        default: 'stable'
        options:
          - 'stable'
      bump:
        description: The number to raise. "next" is the prepared version, else a patch, the final of a pre-release, or a calendar's next.
        type: choice
        default: next
        options: [next, patch, minor, major]
      pre:
        description: A word that makes the next tag a pre-release, such as rc
        type: string
      breaking:
        description: Mark the release as breaking
        type: boolean
        default: false
      skip-gate:
        description: Suites not to run, with commas between them
        type: string
      reason:
        description: Why they are skipped. The signed record keeps it.
        type: string

permissions: {}

# Releases wait their turn, and none is dropped. A dry run does not wait.
concurrency:
  group: slipway-${{ inputs.dry-run && github.run_id || 'release' }}
  queue: max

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
      # The run that signed a tag releases it. A second run would repeat its work, or overrule a person who stopped it.
      - name: See whether another run has this tag
        id: other
        if: ${{ github.event_name == 'push' }}
        run: |
          if [[ $(git for-each-ref --format='%(objecttype) %(contents)' "$GITHUB_REF") == tag*$'\nRelease-Run: '* ]]; then
            echo found=true >>"$GITHUB_OUTPUT"
            echo 'The run that signed this tag releases it. If that one stopped, choose "Run workflow" and name the tag.' >>"$GITHUB_STEP_SUMMARY"
          fi
      - id: slipway
        if: ${{ !steps.other.outputs.found }}
        uses: ./.github/actions/release
        with:
          install-only: true
          share: true

  # This run goes on to release the tag, and says so in the tag's message.
  tag:
    needs: setup
    if: ${{ github.ref_type == 'branch' && !inputs.tag && !inputs.dry-run }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    environment: release
    permissions:
      contents: write
      packages: read # to compare with the previous release
    outputs:
      tag: ${{ steps.tag.outputs.tag }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/release
        with:
          install-only: true
          program: ${{ needs.setup.outputs.program }}
      - name: Sign and push the next tag
        id: tag
        env:
          GITHUB_TOKEN: ${{ secrets.SLIPWAY_GITHUB_TOKEN || github.token }}
          # A tag ruleset refuses the job's own token. It can let an App or a person pass.
          SLIPWAY_TAG_APP_ID: ${{ secrets.SLIPWAY_TAG_APP_ID }}
          SLIPWAY_TAG_APP_KEY: ${{ secrets.SLIPWAY_TAG_APP_KEY }}
          SLIPWAY_TAG_TOKEN: ${{ secrets.SLIPWAY_TAG_TOKEN }}
          SLIPWAY_TAG_KEY: ${{ secrets.SLIPWAY_TAG_KEY }}
          SLIPWAY_TAG_KEY_PASSWORD: ${{ secrets.SLIPWAY_TAG_KEY_PASSWORD }}
          INPUT_CHANNEL: ${{ inputs.channel }}
          INPUT_BUMP: ${{ inputs.bump != 'next' && inputs.bump || '' }}
          INPUT_PRE: ${{ inputs.pre }}
          INPUT_BREAKING: ${{ inputs.breaking == true }}
          INPUT_SKIP_GATE: ${{ inputs.skip-gate }}
          INPUT_REASON: ${{ inputs.reason }}
        run: >-
          slipway tag create --push --channel="$INPUT_CHANNEL" --bump="$INPUT_BUMP" --pre="$INPUT_PRE"
          --breaking="$INPUT_BREAKING" --skip-gate="$INPUT_SKIP_GATE" --reason="$INPUT_REASON"
          --trailer="Release-Run: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"

  plan:
    needs: [setup, tag]
    # Without conditions like this one, a skipped tag job would skip every job after it.
    if: ${{ !cancelled() && needs.setup.result == 'success' && needs.setup.outputs.program && (needs.tag.result == 'success' || needs.tag.result == 'skipped') }}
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
      - name: Find the tag to rehearse
        id: next
        if: ${{ inputs.dry-run && !inputs.tag && github.ref_type == 'branch' }}
        env:
          INPUT_CHANNEL: ${{ inputs.channel }}
          INPUT_BUMP: ${{ inputs.bump != 'next' && inputs.bump || '' }}
          INPUT_PRE: ${{ inputs.pre }}
        run: slipway tag next --channel="$INPUT_CHANNEL" --bump="$INPUT_BUMP" --pre="$INPUT_PRE"
      - name: Check the tag, and list the jobs
        id: matrix
        env:
          GITHUB_TOKEN: ${{ github.token }}
          INPUT_TAG: ${{ inputs.tag || needs.tag.outputs.tag || steps.next.outputs.tag }}
          INPUT_DRY_RUN: ${{ inputs.dry-run == true }}
        run: slipway matrix --dry-run="$INPUT_DRY_RUN" -- "$INPUT_TAG"

  shard:
    name: shard (${{ matrix.shard }})
    needs: [setup, plan]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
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
          ref: ${{ needs.plan.outputs.commit }}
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
          INPUT_DRY_RUN: ${{ inputs.dry-run == true }}
          INPUT_SHARD: ${{ matrix.shard }}
        run: slipway build "$INPUT_TAG" --dry-run="$INPUT_DRY_RUN" --shard="$INPUT_SHARD" --out="$RUNNER_TEMP/out"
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
    if: ${{ !cancelled() && needs.shard.result == 'success' }}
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
          ref: ${{ needs.plan.outputs.commit }}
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
          INPUT_DRY_RUN: ${{ inputs.dry-run == true }}
        run: slipway build "$INPUT_TAG" --dry-run="$INPUT_DRY_RUN" --results="$RUNNER_TEMP/in" --out="$RUNNER_TEMP/out"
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
    if: ${{ !cancelled() && needs.build.result == 'success' }}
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
          ref: ${{ needs.plan.outputs.commit }}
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
          INPUT_DRY_RUN: ${{ inputs.dry-run == true }}
          INPUT_SUITE: ${{ matrix.suite }}
          INPUT_SKIP_GATE: ${{ inputs.skip-gate }}
          INPUT_REASON: ${{ inputs.reason }}
        run: >-
          slipway gate "$INPUT_TAG" --dry-run="$INPUT_DRY_RUN" --suite="$INPUT_SUITE"
          --results="$RUNNER_TEMP/in" --out="$RUNNER_TEMP/out"
          --skip-gate="$INPUT_SKIP_GATE" --reason="$INPUT_REASON"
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
    if: ${{ !cancelled() && needs.gate.result == 'success' && inputs.dry-run }}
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
          skip-gate: ${{ inputs.skip-gate }}
          reason: ${{ inputs.reason }}
          args: --breaking=${{ inputs.breaking == true }}

  publish:
    needs: [setup, plan, build, gate]
    if: ${{ !cancelled() && needs.gate.result == 'success' && !inputs.dry-run }}
    runs-on: ubuntu-24.04
    environment:
      name: release
      url: ${{ steps.release.outputs.url }}
    permissions:
      contents: write
      packages: write
      pages: write # to request a build, which the job's own push may not start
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
      - id: release
        uses: ./.github/actions/release
        with:
          program: ${{ needs.setup.outputs.program }}
          tag: ${{ needs.plan.outputs.tag }}
          results: ${{ runner.temp }}/in
          skip-gate: ${{ inputs.skip-gate }}
          reason: ${{ inputs.reason }}
          args: --breaking=${{ inputs.breaking == true }}
          token: ${{ secrets.SLIPWAY_GITHUB_TOKEN || github.token }}
          registries: |
            ghcr.io ${{ github.repository_owner }} ${{ github.token }}
        env:
          COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
