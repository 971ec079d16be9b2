#!/bin/bash
# run.sh CMD... runs CMD where kind works, with the testbed's programs on PATH:
# on Docker if that can run kind's own node image, else in a sandbox.
set -euo pipefail
. "$(dirname "$0")/lib.sh"

[ $# != 0 ] || { echo "usage: $0 CMD..." >&2; exit 2; }
export PATH=$CACHE/bin:$PATH SLIPWAY_TESTBED_CACHE=$CACHE

where=$(mode)
[ "$where" = sandbox ] || exec "$@"

store=$(node_store)
[ -e "$store/.done" ] || die "the node image is missing or out of date" "Run $TESTBED/install.sh."
exec "$TESTBED/sandbox.sh" "$store" env KIND_EXPERIMENTAL_PROVIDER=podman SLIPWAY_KIND_IMAGE="$NODE_IMAGE" "$@"
