#!/bin/bash
# install.sh          installs whatever `make lint e2e` needs and is missing
# install.sh --path   prints the PATH that finds those programs, and installs nothing
set -euo pipefail
shopt -s inherit_errexit
. "$(dirname "$0")/lib.sh"

case $* in
  '') ;;
  --path) echo "$CACHE/bin:$PATH"; exit ;;
  *) echo "usage: $0 [--path]" >&2; exit 2 ;;
esac

mkdir -p "$CACHE/bin"
exec 9>"$CACHE/lock"
flock 9

apt_install git git-lfs make gcc libc6-dev gnupg openssh-client jq bash-completion dash curl wget openssl unzip libdigest-sha-perl

# Only these are linked: the prefix also holds a git and a perl that must not hide the machine's.
tools=$(conda_install tools cosign=3.0.4 crane=0.21.6 kubernetes-helm=4.2.0 \
  kubernetes-client=$KUBERNETES gitea=1.25.5 golangci-lint=2.12.2 actionlint=1.7.12 shellcheck=0.11.0 \
  prometheus=2.34.0 fish=4.6.0 zsh=5.9)
for program in cosign crane helm kubectl gitea golangci-lint actionlint shellcheck prometheus fish zsh; do
  [ "$CACHE/bin/$program" -ef "$tools/bin/$program" ] || ln -sf "$tools/bin/$program" "$CACHE/bin/"
done

services=$(conda_install services vault=2.0.1 seaweedfs=4.18 gh=2.102.0)
ln -sf "$services"/bin/{vault,weed,gh} "$CACHE/bin/"

apt_unpack docker-registry docker-registry
# conda-forge's prometheus has no promtool. Debian 13 has it in a package of its own.
apt_unpack promtool promtool prometheus

where=$(mode)
if [ "$where" = sandbox ]; then
  [ "$(id -u)" = 0 ] || die "Docker cannot run kind here, and the sandbox needs root" "Start Docker, or run this as root."
  apt_install podman buildah runc netavark aardvark-dns iptables iproute2 mmdebstrap
  [ -e "$(node_store)/.done" ] || "$TESTBED/node/build.sh"
fi

# Tests that need only an API server start these two themselves.
install_etcd
install_kubernetes >/dev/null
