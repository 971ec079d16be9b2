# shellcheck shell=bash source-path=SCRIPTDIR
# Checks the program that was downloaded, or builds it, and puts it on PATH.
source "$GITHUB_ACTION_PATH/common.sh"

program=$FOLDER/slipway
if [[ $FROM == artifact || $FROM == folder ]]; then
  # Any other file in there would be on PATH too.
  [[ $(ls -A "$FOLDER") == slipway && $(platform)-$(checksum <"$program") == "$INPUT_PROGRAM" ]] ||
    fail "the shared program does not match its checksum" "A job of this run replaced the artifact. Find out which before you run all jobs again."
elif [[ ! -f $program ]]; then
  command -v go >/dev/null || fail "there is no go on PATH, and Slipway is built with it" "Add actions/setup-go before this step. Go 1.21 or later will do."
  enter_source
  # go.sum vouches for the modules, and Go's checksum database for a newer toolchain if one is needed.
  # What the job has set for the project's own build does not apply. /tmp may be a RAM disk.
  TMPDIR=${TMPDIR:-$RUNNER_TEMP} CGO_ENABLED=0 GOFLAGS=-mod=readonly GOTOOLCHAIN=auto GOWORK=off GOOS='' GOARCH='' \
    go build -trimpath -buildvcs=false -gcflags=all=-dwarf=false -ldflags "-s -w -X main.version=$VERSION" -o "$program" ./releaser/cmd/slipway
fi

chmod +x "$program" # an artifact keeps no file modes
echo "$FOLDER" >>"$GITHUB_PATH"
output program "$(platform)-$(checksum <"$program")"
