name: Slipway
description: Turn a signed git tag into a tested, signed release of a Kubernetes project

inputs:
  tag:
    description: The tag to release. The default is the one that started the run; in a dry run, else the next one.
  snapshot:
    description: Run `slipway snapshot` in place of a release, which pushes the images of the branch
    default: 'false'
  dry-run:
    description: Keep every write on the runner. It needs no secret.
    default: 'false'
  results:
    description: The folder with what `slipway build` and `slipway gate` left. Without it this step builds and tests.
  file:
    description: The configuration file, if it is not slipway.yaml
  skip-gate:
    description: Suites not to run, with commas between them
  reason:
    description: Why they are skipped
  reannounce:
    description: Send the announcements again
    default: 'false'
  args:
    description: More arguments for `slipway release` or `slipway snapshot`, one on each line
  token:
    description: The token for GitHub
    default: ${{ github.token }}
  registries:
    description: Registries to log in to, one on each line, as HOST USERNAME PASSWORD
  install-only:
    description: Put slipway on PATH and log in, but do not release
    default: 'false'
  share:
    description: Upload the program, for the run's other jobs
    default: 'false'
  program:
    description: The output `program` of a step that shared it. That program is taken, and checked against the checksum in this value.
  program-folder:
    description: A folder into which an earlier step has downloaded that program. It is for GitHub Enterprise Server, where share does not work.
  cache:
    description: Keep the program in GitHub's cache. Other jobs can write there, so leave it off wherever secrets follow.
    default: 'false'

outputs:
  program:
    description: The program's platform and SHA-256 checksum
    value: ${{ steps.install.outputs.program }}
  tag:
    description: The tag
    value: ${{ steps.release.outputs.tag }}
  version:
    description: The tag's version, such as 1.4.0
    value: ${{ steps.release.outputs.version }}
  channel:
    description: The tag's channel
    value: ${{ steps.release.outputs.channel }}
  branch:
    description: A snapshot's branch
    value: ${{ steps.release.outputs.branch }}
  commit:
    description: The commit that was built
    value: ${{ steps.release.outputs.commit }}
  state:
    description: released, sealed, withdrawn or rehearsed; of a snapshot, pushed or rehearsed
    value: ${{ steps.release.outputs.state }}
  changed:
    description: Whether anything was published or staged
    value: ${{ steps.release.outputs.changed }}
  url:
    description: The GitHub release's page, once it is released
    value: ${{ steps.release.outputs.url }}
  images:
    description: A JSON object that maps each image's name to repository:tag@digest
    value: ${{ steps.release.outputs.images }}
  public-keys:
    description: If there are publishers, the public keys that verify the release, as PEM
    value: ${{ steps.release.outputs.public-keys }}
  dist:
    description: The folder of what this step built
    value: ${{ steps.release.outputs.dist }}

runs:
  using: composite
  steps:
    - name: Decide where the program comes from
      id: source
      shell: bash
      env:
        INPUT_PROGRAM: ${{ inputs.program }}
        INPUT_PROGRAM_FOLDER: ${{ inputs.program-folder }}
        INPUT_CACHE: ${{ inputs.cache }}
        INPUT_SHARE: ${{ inputs.share }}
        INPUT_INSTALL_ONLY: ${{ inputs.install-only }}
        ACTION_REF: ${{ github.action_ref }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
      run: bash "$GITHUB_ACTION_PATH/source.sh"

    - if: ${{ steps.source.outputs.from == 'artifact' }}
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: slipway-program-${{ inputs.program }}
        path: ${{ steps.source.outputs.folder }}

    - if: ${{ steps.source.outputs.from == 'cache' }}
      id: cache
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ steps.source.outputs.key }}
        path: ${{ steps.source.outputs.folder }}

    - name: Build or check the program
      id: install
      shell: bash
      env:
        INPUT_PROGRAM: ${{ inputs.program }}
        FROM: ${{ steps.source.outputs.from }}
        FOLDER: ${{ steps.source.outputs.folder }}
        VERSION: ${{ steps.source.outputs.version }}
      run: bash "$GITHUB_ACTION_PATH/install.sh"

    # Saved now, before any of the project's code has run.
    - if: ${{ steps.source.outputs.from == 'cache' && steps.cache.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ steps.source.outputs.key }}
        path: ${{ steps.source.outputs.folder }}

    - if: ${{ inputs.share == 'true' }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: slipway-program-${{ steps.install.outputs.program }}
        path: ${{ steps.source.outputs.folder }}
        overwrite: true
        retention-days: 7

    - name: Log in to registries
      if: ${{ inputs.registries }}
      shell: bash
      env:
        INPUT_REGISTRIES: ${{ inputs.registries }}
      run: bash "$GITHUB_ACTION_PATH/login.sh"

    - name: Release
      id: release
      if: ${{ inputs.install-only != 'true' }}
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        SLIPWAY_JOB_TOKEN: ${{ github.token }}
        INPUT_TAG: ${{ inputs.tag }}
        INPUT_SNAPSHOT: ${{ inputs.snapshot }}
        INPUT_DRY_RUN: ${{ inputs.dry-run }}
        INPUT_RESULTS: ${{ inputs.results }}
        INPUT_FILE: ${{ inputs.file }}
        INPUT_SKIP_GATE: ${{ inputs.skip-gate }}
        INPUT_REASON: ${{ inputs.reason }}
        INPUT_REANNOUNCE: ${{ inputs.reannounce }}
        INPUT_ARGS: ${{ inputs.args }}
      run: bash "$GITHUB_ACTION_PATH/release.sh"
