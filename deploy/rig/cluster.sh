#!/usr/bin/env bash
# A real multi-node Kubernetes cluster on one Linux machine, for end-to-end tests.
# Needs root, Debian 12, cgroup v1 and the programs that .ci/install provides; no Docker
# and no image registry.
#
#   up      DIR [NODES]    start a new cluster (default 1 node), replacing DIR's old one
#   exec    DIR CMD...     run CMD on the cluster's network, with KUBECONFIG and PATH set
#   node    DIR N CMD...   run CMD inside node N (ctr finds that node's containerd)
#   import  DIR IMAGE.tar  load a Docker or OCI archive into every node
#   reboot  DIR N          cut node N's power and start it again with its files intact
#   down    DIR            remove the cluster; only DIR/logs stays
#
# Settings for up:
#   UPGRADE_REPO_TOOLS=DIR   where .ci/install put Kubernetes and containerd 2
#   RIG_CONTAINERD=debian    run Debian's containerd 1.6 instead
#
# The hosts are "cp" (etcd, control plane, DNS) and "node1".."nodeN". Each has its own
# network, PID, mount, UTS, IPC and cgroup namespaces and its own root directory,
# DIR/run/HOST/root, where the machine's /usr and the tools are read-only and /dev and
# DIR are shared.
# No host has a default route or a link to the machine's network, so no packet can
# leave. Ending a host's first process makes the kernel end all its other processes
# and drop its mounts, so `down` signals only one recorded pid for each host.
set -euo pipefail

readonly NET=10.240.0 # cp is $NET.1, node N is $NET.(10+N)
readonly PODS=10.52   # node N's pods are in $PODS.N.0/24
readonly SERVICES=10.53
readonly CP=$NET.1
readonly PAUSE_IMAGE=localhost/rig/pause:1 BUSYBOX_IMAGE=localhost/rig/busybox:1
# The paths RKE2 uses, so that manifests written for Harvester work unchanged.
readonly SOCKET=/run/k3s/containerd/containerd.sock AGENT=/var/lib/rancher/rke2/agent

die() { echo "cluster.sh: $*" >&2; exit 1; }
usage() { sed -n '2,/^# The hosts/s/^#//p' "$0" | sed '$d' >&2; exit 2; }
need_cluster() { [[ -f $RUN/nodes ]] || die "no cluster is up in $DIR"; }
need_node() { [[ $1 =~ ^[0-9]+$ && -d $RUN/node$1 ]] || die "no node '$1' in $DIR"; }
kube() { nsenter --net="/run/netns/$ID-cp" "${CLEAN_ENV[@]}" kubectl --request-timeout=5s "$@"; }

# wait_for WHAT CMD...: retry CMD for up to two minutes.
wait_for() {
	local what=$1 deadline=$((SECONDS + 120))
	shift
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || die "timed out waiting for $what; see $DIR/logs"
		sleep 0.3
	done
}

cmd_up() {
	local nodes=${1:-1} n
	[[ $nodes =~ ^[1-9]$ ]] || die "NODES must be 1 to 9"
	[[ -f /sys/fs/cgroup/memory/tasks ]] || die "this script needs cgroup v1"
	[[ -L /bin ]] || die "this script needs a merged /usr"
	cmd_down
	[[ ! -e $RUN ]] || die "$RUN exists and was not made by this script"
	rm -f "$DIR"/logs/{cp,node?}-*.log
	mkdir -p "$DIR/logs" "$RUN"
	cp "$HERE"/{cluster,configure,host}.sh "$RUN" # hosts run this copy; it also marks DIR/run as ours
	trap cmd_down EXIT
	mkdir -m 700 "$PKI"

	link_programs
	make_base_images
	make_network "$nodes"
	configure_cp
	start_host cp
	for ((n = 1; n <= nodes; n++)); do
		configure_node $n
		start_host "node$n"
	done
	wait_for "the control plane" kube get serviceaccount/default configmap/kube-root-ca.crt
	for ((n = 1; n <= nodes; n++)); do wait_for "node$n" node_ready $n; done
	echo "$nodes" >"$RUN/nodes"
	trap - EXIT
	echo "cluster of $nodes node(s) ready after ${SECONDS}s"
}

# CMD sees the machine's files and runs on cp's network, so a server it starts on $CP is
# reachable from nodes and pods as "cp". CMD belongs to the caller: `down` does not end it.
cmd_exec() {
	need_cluster
	(($#)) || usage
	unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
	export KUBECONFIG=$PKI/admin.kubeconfig PATH=$BIN:$PATH
	# shellcheck disable=SC2016 # the inner shell expands these
	exec ip netns exec "$ID-cp" sh -c 'mount --bind "$0" /etc/resolv.conf && exec "$@"' "$RUN/cp/root/etc/resolv.conf" "$@"
}

cmd_node() {
	local pid init
	need_cluster
	(($# >= 2)) || usage
	need_node "$1"
	pid=$(host_pid "node$1") || die "node$1 is not running"
	init=$(pgrep -P "$pid")
	nsenter --target "$init" --net --pid --mount --uts --ipc "${CLEAN_ENV[@]}" "${@:2}"
}

cmd_import() {
	local n
	need_cluster
	[[ -f ${1:-} ]] || die "no image archive '${1:-}'"
	for ((n = 1; n <= $(<"$RUN/nodes"); n++)); do cmd_node $n ctr images import - <"$1"; done
}

cmd_reboot() {
	need_cluster
	need_node "${1:-}"
	stop_host "node$1"
	start_host "node$1"
	wait_for "node$1" node_ready "$1"
}

cmd_down() {
	local root ns
	[[ -f $RUN/cluster.sh ]] || return 0
	for root in "$RUN"/*/root; do
		[[ ! -d $root ]] || stop_host "$(basename "${root%/root}")"
	done
	if [[ -f $RUN/netns ]]; then
		while read -r ns; do [[ ! -e /run/netns/$ns ]] || ip netns delete "$ns"; done <"$RUN/netns"
	fi
	# `ip netns add` made /run/netns a mount; umount refuses while another namespace is in it.
	[[ ! -f $RUN/mounted-run-netns ]] || umount /run/netns 2>/dev/null || true
	rm -rf --one-file-system "$RUN"
}

HERE=$(dirname "$(realpath "$0")")
# shellcheck source=configure.sh
source "$HERE/configure.sh"
# shellcheck source=host.sh
source "$HERE/host.sh"

(($# >= 2)) || usage
((EUID == 0)) || die "must run as root"
DIR=$(realpath -m "$2")
[[ $DIR =~ ^/[A-Za-z0-9._/-]+$ ]] || die "DIR may hold only letters, digits and . _ - /"
RUN=$DIR/run BIN=$DIR/run/bin PKI=$DIR/run/pki
ID=rig$(sha256sum <<<"$DIR" | cut -c1-6) # clusters in different directories can run side by side
CLEAN_ENV=(env -i "PATH=$BIN:/usr/sbin:/usr/bin" "HOME=$RUN/cp/root/root" "KUBECONFIG=$PKI/admin.kubeconfig"
	"CONTAINERD_ADDRESS=$SOCKET" CONTAINERD_NAMESPACE=k8s.io)

case $1 in
up | exec | node | import | reboot | down) "cmd_$1" "${@:3}" ;;
_join) host_join_cgroups "$3" ;;
_init) host_init "$3" ;;
*) usage ;;
esac
