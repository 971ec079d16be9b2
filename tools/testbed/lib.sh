# shellcheck shell=bash
# What the testbed's scripts share. Source it.

TESTBED=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
CACHE=$(realpath -m "${SLIPWAY_TESTBED_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/slipway-testbed}")

KUBERNETES=1.34.3
# conda-forge's etcd is 3.4, which rejects the flags that kubeadm passes.
ETCD=v3.6.17
NODE_IMAGE=localhost/slipway-node:v$KUBERNETES

say() { echo "testbed: $*" >&2; }
die() { say "$1"; [ $# = 1 ] || echo "$2" >&2; exit 1; }

# fingerprint prints a short hash of its standard input.
fingerprint() { sha256sum | cut -c1-12; }

# node_store prints the folder of the image store that holds the assembled node
# image. Its name changes with everything that goes into the image.
node_store() {
  local inputs
  inputs=$(cd "$TESTBED/node" && find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum)
  echo "$CACHE/node-$(fingerprint <<<"$KUBERNETES $ETCD $inputs")"
}

# mode prints where kind runs: "docker" if a daemon answers and has or can pull
# kind's own node image, else "sandbox". SLIPWAY_TESTBED_MODE overrides it.
mode() {
  case ${SLIPWAY_TESTBED_MODE:-} in
    docker | sandbox) echo "$SLIPWAY_TESTBED_MODE" ;;
    '') if docker_has_node_image >/dev/null 2>&1; then echo docker; else echo sandbox; fi ;;
    *) die "SLIPWAY_TESTBED_MODE is $SLIPWAY_TESTBED_MODE" "Set it to docker or sandbox, or unset it." ;;
  esac
}

docker_has_node_image() {
  local image
  timeout 20 docker info || return
  image=$(go -C "$TESTBED" doc sigs.k8s.io/kind/pkg/apis/config/defaults.Image | grep -o 'kindest/node[^"]*') || return
  docker image inspect "$image" || timeout 600 docker pull "$image"
}

# apt_install installs those of the named Debian packages that are missing.
apt_install() {
  local package missing=()
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} != 0 ] || return 0
  say "installing ${missing[*]}"
  apt_get update
  apt_get install -y --no-install-recommends "${missing[@]}"
}

# apt_unpack PROGRAM PACKAGE... puts PROGRAM into the cache, from the first of the Debian packages
# that exists. The package is not installed, since that would start a service on every interface.
apt_unpack() (
  [ ! -x "$CACHE/bin/$1" ] || exit 0
  say "installing $1"
  deb=$(mktemp -d "$CACHE/deb.XXXXXX")
  trap 'rm -rf "$deb"' EXIT
  apt_get update
  cd "$deb" || exit
  for package in "${@:2}"; do
    [ -z "$(apt-cache madison "$package")" ] || break
  done
  quietly apt-get download "$package"
  dpkg-deb -x ./*.deb .
  mv "usr/bin/$1" "$CACHE/bin/"
)

apt_get() {
  local sudo=()
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  quietly "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 "$@"
}

# conda_install NAME SPEC... prints the prefix that holds the conda-forge
# packages SPEC, and makes it first if it is missing.
conda_install() {
  local prefix
  prefix=$CACHE/$1-$(fingerprint <<<"${*:2}")
  if [ ! -e "$prefix/.done" ]; then
    command -v micromamba >/dev/null || die "micromamba is not on PATH" "Install it: the testbed's programs come from conda-forge."
    say "installing ${*:2}"
    rm -rf "${CACHE:?}/$1"-*
    quietly micromamba create -y -p "$prefix" --override-channels -c conda-forge "${@:2}"
    touch "$prefix/.done"
  fi
  echo "$prefix"
}

# quietly runs a command and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || die "$* failed" "$(tail -n 30 <<<"$output")"
}

# install_kubernetes prints the prefix that holds Kubernetes' own programs.
install_kubernetes() { conda_install kubernetes kubernetes-{server,node,client}=$KUBERNETES coredns=1.8.4; }

# etcd's go.mod has replace lines, which `go install` refuses; hence a module of our own.
install_etcd() (
  [ ! -x "$CACHE/etcd-$ETCD" ] || return 0
  say "building etcd $ETCD"
  module=$(mktemp -d "$CACHE/module.XXXXXX")
  trap 'rm -rf "$module"' EXIT
  cd "$module"
  export GOWORK=off CGO_ENABLED=0
  quietly go mod init etcd
  quietly go get "go.etcd.io/etcd/server/v3@$ETCD"
  quietly go build -ldflags='-s -w' -o etcd go.etcd.io/etcd/server/v3
  mv etcd "$CACHE/etcd-$ETCD"
)
