# shellcheck shell=bash source-path=SCRIPTDIR
# Adds logins to a copy of Docker's configuration, in a folder that the runner empties after the job.
source "$GITHUB_ACTION_PATH/common.sh"

command -v jq >/dev/null || fail "there is no jq on PATH, and the input registries needs it" "Install it, or log in with another action."
umask 077
folder=$(mktemp -d "$RUNNER_TEMP/slipway-docker.XXXXXX")
earlier=${DOCKER_CONFIG:-$HOME/.docker}
config='{}'
if [[ -s $earlier/config.json ]]; then
  config=$(<"$earlier/config.json")
fi
# Plugins, contexts and builders stay where they are.
for entry in "$earlier"/*/; do
  if [[ -d $entry ]]; then ln -s "$entry" "$folder/$(basename "$entry")"; fi
done

number=0
while read -r host username password; do
  number=$((number + 1))
  [[ -n $host ]] || continue
  # The line is not shown: if a password has several, this may be one of them.
  [[ $host =~ ^[A-Za-z0-9.-]+(:[0-9]+)?$ && -n $password ]] ||
    fail "line $number of the input registries is not HOST USERNAME PASSWORD" "Check that its secrets are set in the job's environment, each on one line."
  auth=$(printf '%s:%s' "$username" "$password" | base64 -w 0)
  echo "::add-mask::${password//%/%25}"
  echo "::add-mask::$auth"
  if [[ $host == docker.io || $host == index.docker.io ]]; then host=https://index.docker.io/v1/; fi
  # An empty helper keeps a credential store from being asked in place of the file.
  config=$(REGISTRY=$host AUTH=$auth jq '.auths[env.REGISTRY] = {auth: env.AUTH} | .credHelpers[env.REGISTRY] = ""' <<<"$config")
done <<<"${INPUT_REGISTRIES//$'\r'/}"

echo "$config" >"$folder/config.json"
echo "DOCKER_CONFIG=$folder" >>"$GITHUB_ENV"
