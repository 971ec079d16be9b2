# shellcheck shell=bash source-path=SCRIPTDIR
# download.sh FOLDER puts the released program there, if the action is pinned to a release's commit or tag.
# It fails if it is not, or if anything cannot be verified with release.pub. The caller then builds the program.
source "$GITHUB_ACTION_PATH/common.sh"

folder=$1 key=$GITHUB_ACTION_PATH/release.pub
[[ -f $key && -n $ACTION_REPOSITORY ]]
enter_source
# The changelog only says which release to ask. Its signed record says which commit it is.
tag=v$(sed -nE '/^## \[?v?([0-9]+\.[0-9]+\.[0-9]+[0-9A-Za-z.-]*).*/{s//\1/p;q}' CHANGES.md)
[[ $tag != v && ($ACTION_REF == "$tag" || $ACTION_REF =~ ^[0-9a-f]{40}$) ]]

give_up() {
  echo "::warning title=Slipway::$1, so Slipway is built from its source. That takes some minutes."
  exit 1
}

for program in curl jq openssl; do
  command -v $program >/dev/null || give_up "There is no $program on PATH"
done
work=$(mktemp -d "$RUNNER_TEMP/slipway-download.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

fetch() {
  curl --fail --silent --show-error --location --retry 2 --connect-timeout 15 --speed-limit 100000 --speed-time 15 --max-filesize 300M \
    --output "$1" "$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/$tag/$1" || give_up "$1 of $tag could not be downloaded"
}

fetch release.json
fetch release.json.sig
{ base64 -d release.json.sig >signature && openssl dgst -sha256 -verify "$key" -signature signature release.json; } &>/dev/null ||
  give_up "The record of $tag is not signed by the action's key"
jq -r .payload release.json | base64 -d >record.json
jq -e --arg tag "$tag" --arg ref "$ACTION_REF" '.tag == $tag and ($ref == .tag or $ref == .commit)' record.json >/dev/null

case $RUNNER_ARCH in
  X64) archive=slipway-$tag-linux-amd64.tar.gz ;;
  ARM64) archive=slipway-$tag-linux-arm64.tar.gz ;;
  *) give_up "$tag has no program for this processor" ;;
esac
fetch "$archive"
[[ sha256:$(checksum <"$archive") == "$(jq -r --arg name "$archive" '.assets[] | select(.name == $name).digest' record.json)" ]] ||
  give_up "$archive does not match the signed record"
tar -xzf "$archive" slipway
mv slipway "$folder/"
echo "Slipway $tag was downloaded, and matches its signed record."
