# shellcheck shell=bash source-path=SCRIPTDIR
# Decides whether the program comes from an artifact, from a folder, from its release, from the cache or from its source.
source "$GITHUB_ACTION_PATH/common.sh"

boolean cache "$INPUT_CACHE"
boolean share "$INPUT_SHARE"
boolean install-only "$INPUT_INSTALL_ONLY"
[[ $RUNNER_OS == Linux ]] || fail "the action does not run on $RUNNER_OS" "Use a Linux runner. It builds for every platform."
[[ -z $INPUT_PROGRAM || $INPUT_PROGRAM =~ ^[A-Za-z]+-[A-Z0-9]+-[0-9a-f]{64}$ ]] ||
  fail "the input program is not a platform and a checksum" "Pass the output program of a step with share: true."

# The cache needs the same path in every run.
folder=$RUNNER_TEMP/slipway-program
rm -rf "$folder"
mkdir "$folder"
output folder "$folder"
version=${ACTION_REF//[^[:alnum:].+-]/-}
output version "$version"

if [[ $INPUT_PROGRAM == "$(platform)"-* && -n $INPUT_PROGRAM_FOLDER ]]; then
  [[ -d $INPUT_PROGRAM_FOLDER ]] || fail "the input program-folder is not a folder" "Download the program there before this step."
  cp -R -- "$INPUT_PROGRAM_FOLDER/." "$folder"
  output from folder
elif [[ $INPUT_PROGRAM == "$(platform)"-* ]]; then
  output from artifact
elif bash "$GITHUB_ACTION_PATH/download.sh" "$folder"; then
  output from release
elif [[ $INPUT_CACHE == true ]]; then
  enter_source
  sources=$({ echo "$version"; find go.mod go.sum releaser -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum; } | checksum)
  output from cache
  output key "slipway-program-$(platform)-$sources"
else
  output from source
fi
