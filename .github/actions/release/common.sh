# shellcheck shell=bash
set -euo pipefail

# fail CAUSE FIX. Neither may quote an input that has not been checked: the runner obeys what is printed.
fail() {
  echo "::error title=Slipway::$1%0A$2"
  exit 2
}

# boolean NAME VALUE. To a workflow's `if`, a mistyped "true" is false.
boolean() {
  [[ $2 == true || $2 == false ]] || fail "the input $1 is neither true nor false" "Write one of the two, or leave the input out."
}

output() { echo "$1=$2" >>"$GITHUB_OUTPUT"; }

checksum() { sha256sum | cut -d ' ' -f 1; }

platform() { echo "$RUNNER_OS-$RUNNER_ARCH"; }

# The runner fetches the whole repository at the commit that the workflow pins.
enter_source() { cd "$GITHUB_ACTION_PATH/../../.."; }
