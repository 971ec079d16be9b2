#!/bin/bash
# Assembles a kind node image from Debian, conda-forge and Go modules, for
# machines that can pull no image, and leaves it in a podman image store.
# install.sh calls it, with the cache locked.
set -euo pipefail
shopt -s inherit_errexit
. "$(dirname "$0")/../lib.sh"

DEBIAN_PACKAGES=systemd,dbus,containerd,runc,containernetworking-plugins,iptables,iproute2,conntrack,procps,mount,curl

[ "$(uname -m)" = x86_64 ] || die "the node image can be assembled on amd64 alone" "Use Docker and kind's own image."
work=$(mktemp -d "$CACHE/build.XXXXXX")
trap 'wait; rm -rf --one-file-system "$work"' EXIT
root=$work/root
etcd=$CACHE/etcd-$ETCD
debian=$CACHE/debian-$(fingerprint <<<"$DEBIAN_PACKAGES")

# The node gets the machine's own Debian release, from the machine's own sources.
bootstrap_debian() {
  [ ! -d "$debian" ] || return 0
  say "bootstrapping the node's root file system"
  local sources=/etc/apt/sources.list.d/debian.sources
  [ -e "$sources" ] || sources=/etc/apt/sources.list
  quietly unshare --mount --pid --fork --mount-proc mmdebstrap --variant=apt --include="$DEBIAN_PACKAGES" \
    "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$work/debian" "$sources"
  mv "$work/debian" "$debian"
}

# pack DIR NAME CONFIG OUT writes DIR as a one-layer image in the format of `docker save`.
pack() {
  local dir sum
  dir=$(mktemp -d "$work/pack.XXXXXX")
  sum=$(tar -C "$1" --numeric-owner -c . | tee "$dir/layer.tar" | sha256sum | cut -d' ' -f1)
  printf '{"architecture":"amd64","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$3" "$sum" >"$dir/config.json"
  printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$2" >"$dir/manifest.json"
  tar -C "$dir" -cf "$4" manifest.json config.json layer.tar
  rm -r "$dir"
}

# preload NAME BINARY [CONFIG] adds an image under the name and tag that kubeadm will ask for.
preload() {
  local config=${3:-'{"Env":["PATH=/usr/local/bin:/usr/sbin"]}'} name
  name=$("$conda/kubeadm" config images list --kubernetes-version "v$KUBERNETES" | grep "/$1:")
  install -D "$2" "$work/$1/usr/local/bin/$1"
  # conda-forge's programs need the ELF loader, though ldd calls them static.
  install -D "$root/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" "$work/$1/lib64/ld-linux-x86-64.so.2"
  pack "$work/$1" "$name" "$config" "$root/kind/images/$1.tar"
}

lay_out_node() {
  cp -a "$debian" "$root"
  cp -r "$TESTBED/node/rootfs/." "$root/"
  mkdir -p "$root/kind/images" "$root/etc/kubernetes/manifests"
  cp "$conda"/{kubelet,kubeadm,kubectl} "$root/usr/local/bin/"
  printf %s "v$KUBERNETES" >"$root/kind/version"
  chroot "$root" systemctl -q enable containerd kubelet
  # These would touch the machine: its kernel settings, consoles and clock.
  chroot "$root" systemctl -q mask systemd-{sysctl,binfmt,modules-load,pstore,random-seed,remount-fs,logind}.service \
    systemd-journald-audit.socket proc-sys-fs-binfmt_misc.{mount,automount} modprobe@.service \
    sys-kernel-{config,debug,tracing}.mount sys-fs-fuse-connections.mount dev-hugepages.mount \
    getty.target timers.target
}

preload_control_plane() {
  local name
  # kube-proxy runs iptables, so its image gets Debian's, with extensions and libraries.
  mkdir -p "$work/kube-proxy/usr/sbin"
  chroot "$root" sh -c 'set -- /usr/sbin/xtables-nft-multi /usr/lib/*/xtables/*.so
    tar -ch "$@" $(ldd "$@" | grep -o "/lib[^ :]*\.so\.[0-9]*" | sort -u)' 2>/dev/null | tar -x -C "$work/kube-proxy"
  for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$work/kube-proxy/usr/sbin/$name"; done
  for name in kube-{apiserver,controller-manager,scheduler,proxy}; do preload "$name" "$conda/$name"; done
  preload etcd "$etcd"
  install -D -m 644 "$TESTBED/node/Corefile" "$work/coredns/Corefile"
  gcc -static -Os -s -o "$work/coredns/start" "$TESTBED/node/coredns.c"
  preload coredns "$conda/coredns" '{"Entrypoint":["/start"]}'
  gcc -static -Os -s -o "$work/pause.bin" "$TESTBED/node/pause.c"
  preload pause "$work/pause.bin" '{"Entrypoint":["/usr/local/bin/pause"],"User":"65535:65535"}'
}

# Sandboxes share this store read-only, which spares each of them a `podman load`.
store_image() {
  local store
  store=$(node_store)
  pack "$root" "$NODE_IMAGE" '{"Entrypoint":["/usr/local/bin/node-init"],"StopSignal":"SIGRTMIN+3",
    "Env":["container=docker","PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]}' "$work/node.tar"
  rm -rf "$CACHE"/node-*
  quietly "$TESTBED/sandbox.sh" "$store" podman load -i "$work/node.tar"
  touch "$store/.done"
}

install_etcd &
etcd_job=$!
conda=$(install_kubernetes)/bin
bootstrap_debian
wait $etcd_job
say "assembling $NODE_IMAGE"
lay_out_node
preload_control_plane
store_image
