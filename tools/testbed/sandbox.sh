#!/bin/bash
# sandbox.sh STORE CMD... runs CMD in new network, mount, PID, cgroup, UTS and
# IPC namespaces, with podman set up and no route out. When CMD returns the
# kernel ends every process inside, and the cgroups and scratch folder go too.
#
# STORE is a podman image store. A finished one is only read, so any number of
# sandboxes can share it; one that does not exist yet is CMD's to fill.
set -euo pipefail
. "$(dirname "$0")/lib.sh"

# An address of the sandbox's own, to name as the resolver. Nothing listens
# there. Given only 127.x, podman would hand the nodes a public one.
RESOLVER=10.99.0.1

# make_cgroups adds a child below our own cgroup in every hierarchy.
make_cgroups() {
  local controllers path parent child
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    parent=/sys/fs/cgroup/${controllers:-unified}${path%/}
    child=$parent/slipway-${scratch##*.}
    mkdir "$child"
    cgroups+=("$child")
    if [ "$controllers" = cpuset ]; then
      cat "$parent/cpuset.cpus" >"$child/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$child/cpuset.mems"
    fi
  done </proc/self/cgroup
}

clean_up() {
  local cgroup
  for cgroup in "${cgroups[@]}"; do
    for _ in {1..100}; do
      find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null && break
      sleep 0.2
    done
    [ ! -d "$cgroup" ] || say "could not remove $cgroup"
  done
  rm -rf --one-file-system "$scratch"
}

# enter lets in no proxy setting, credential, DOCKER_HOST or KUBECONFIG of the caller.
enter() {
  local cgroup name kept=()
  for cgroup in "${cgroups[@]}"; do echo $BASHPID >"$cgroup/cgroup.procs"; done
  for name in PATH TERM LANG CI "${!SLIPWAY_@}"; do
    [ ! -v "$name" ] || kept+=("$name=${!name}")
  done
  for name in GOCACHE GOMODCACHE GOPATH GOFLAGS CGO_ENABLED; do kept+=("$name=$(go env $name)"); done
  exec env -i "${kept[@]}" GOPROXY=off GOTOOLCHAIN=local HOME="$scratch/home" SLIPWAY_TESTBED_CACHE="$CACHE" \
    unshare --net --mount --pid --cgroup --uts --ipc --fork --kill-child --mount-proc \
    "$TESTBED/sandbox.sh" --inside "$scratch" "$@"
}

outside() {
  [ "$(id -u)" = 0 ] || die "the sandbox needs root" "Run this as root, or start Docker."
  [ ! -e /sys/fs/cgroup/cgroup.controllers ] ||
    die "the sandbox needs cgroup v1, and this machine has only v2" "Start Docker, so that kind can use its own node image."
  scratch=$(mktemp -d "$CACHE/run.XXXXXX")
  cgroups=()
  trap clean_up EXIT
  make_cgroups
  enter "$@" <&0 &
  child=$!
  trap 'kill -KILL $child; wait $child 2>/dev/null' INT TERM HUP
  wait $child
}

# mount_kernel shows this network namespace in /sys, roots the cgroups at our
# own, and leaves writable only the sysctls that belong to the namespace.
mount_kernel() {
  local controllers dir
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    dir=/sys/fs/cgroup/${controllers#name=}
    case $controllers in
      '') mount --mkdir -t cgroup2 cgroup2 "${dir}unified" ;;
      name=*) mount --mkdir -t cgroup -o "none,$controllers" cgroup "$dir" ;;
      *) mount --mkdir -t cgroup -o "$controllers" cgroup "$dir" ;;
    esac
  done </proc/self/cgroup
  for dir in /proc/sys/*; do
    [ "$dir" = /proc/sys/net ] || mount --bind -o ro "$dir" "$dir"
  done
}

# mount_layers sends what podman writes outside its store to throw-away layers.
mount_layers() {
  local dir layer
  mount -t tmpfs tmpfs /run
  mount -t tmpfs tmpfs /dev/shm
  for dir in /etc /opt /usr/lib /var/lib; do
    layer=$scratch/layers$dir
    mkdir -p "$layer/upper" "$layer/work"
    mount -t overlay -o "lowerdir=$dir,upperdir=$layer/upper,workdir=$layer/work" overlay "$dir"
  done
  mkdir -p /usr/lib/modules # kind always mounts it
  mount --make-rshared /    # among the private copies that unshare made
}

set_up_network() {
  echo sandbox >/etc/hostname
  hostname sandbox
  ip link set lo up
  ip addr add $RESOLVER/32 dev lo
  rm -f /etc/resolv.conf /etc/hosts
  echo "nameserver $RESOLVER" >/etc/resolv.conf
  echo '127.0.0.1 localhost sandbox' >/etc/hosts
}

set_up_podman() {
  local graph=$1 shared=
  [ ! -e "$1/.done" ] || graph=$scratch/storage shared="\"$1\""
  cat >/etc/containers/containers.conf <<CONF
[containers]
pids_limit = 0
log_driver = "k8s-file"
[network]
network_backend = "netavark"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
image_copy_tmp_dir = "$scratch"
CONF
  cat >/etc/containers/storage.conf <<CONF
[storage]
driver = "overlay"
graphroot = "$graph"
runroot = "/run/containers/storage"
[storage.options]
additionalimagestores = [$shared]
CONF
}

if [ "${1:-}" != --inside ]; then
  outside "$@"
  exit
fi
scratch=$2
mkdir "$HOME"
mount_kernel
mount_layers
set_up_network
set_up_podman "$3"
"${@:4}" # not exec: bash stays PID 1 and reaps orphans
exit
