# shellcheck shell=bash source-path=SCRIPTDIR
source "$GITHUB_ACTION_PATH/common.sh"

boolean dry-run "$INPUT_DRY_RUN"
boolean reannounce "$INPUT_REANNOUNCE"
args=(--dry-run="$INPUT_DRY_RUN" --reannounce="$INPUT_REANNOUNCE" --file="$INPUT_FILE" --skip-gate="$INPUT_SKIP_GATE" --reason="$INPUT_REASON")
if [[ -n $INPUT_RESULTS ]]; then args+=(--results="$INPUT_RESULTS"); fi
while read -r arg; do
  if [[ -n $arg ]]; then args+=("$arg"); fi
done <<<"$INPUT_ARGS"

exec slipway release "${args[@]}" -- "$INPUT_TAG"
