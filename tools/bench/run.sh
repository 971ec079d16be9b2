#!/bin/bash
# run.sh [-cases warm,heavy] [-repeats N] [-logs DIR] measures Slipway beside
# GoReleaser, cosign and Helm, and prints Markdown. See docs/performance.md.
set -euo pipefail
shopt -s inherit_errexit
here=$(cd "$(dirname "$0")" && pwd)
. "$here/../testbed/lib.sh"

# Only the sandbox has no route out, and a loopback interface that carries nothing else.
export SLIPWAY_TESTBED_MODE=sandbox
"$TESTBED/install.sh"
goreleaser=$(conda_install goreleaser goreleaser=2.11.2)

bin=$(mktemp -d)
trap 'rm -rf "$bin"' EXIT
export CGO_ENABLED=0 SLIPWAY_SOURCE=$here/../..
flags=(-trimpath -gcflags=all=-dwarf=false)
go -C "$SLIPWAY_SOURCE" build "${flags[@]}" -ldflags='-s -w' -o "$bin/" ./releaser/cmd/slipway ./releaser/internal/sandbox/serve sigs.k8s.io/kind
go -C "$here" test "${flags[@]}" -tags bench -c -o "$bin/bench"
ln -s "$goreleaser/bin/goreleaser" "$bin/"

PATH=$bin:$PATH "$TESTBED/run.sh" bench -test.run '^TestBench$' "$@"
