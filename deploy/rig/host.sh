# shellcheck shell=bash
# Part of cluster.sh: what runs inside a host, and how a host is started and stopped.

# First stage of a host's pid 1. Its cgroups are children of the caller's, so the
# caller's limits hold for the whole cluster.
host_join_cgroups() {
	local controllers path dir
	while IFS=: read -r _ controllers path; do
		[[ -n $controllers ]] || continue # Skip the cgroup v2 line.
		dir=/sys/fs/cgroup/${controllers#name=}${path%/}/$ID-$1
		echo "$dir" >>"$RUN/$1/cgroups"
		mkdir -p "$dir"
		if [[ $controllers == cpuset ]]; then
			cat "$dir/../cpuset.cpus" >"$dir/cpuset.cpus"
			cat "$dir/../cpuset.mems" >"$dir/cpuset.mems"
		fi
		echo 0 >"$dir/cgroup.procs"
	done <<<"$(</proc/self/cgroup)"
	exec unshare --cgroup bash "$0" _init "$DIR" "$1"
}

# Second stage: mount the host's file systems, move into its root and run its daemons.
host_init() {
	local host=$1 root=$RUN/$1/root controllers dir setting tools
	tools=$(<"$RUN/tools")
	echo "$host" >/proc/sys/kernel/hostname
	mount --bind "$root" "$root"
	cd "$root"
	# As on Harvester, a new OS is installed beside the running one and takes over at boot.
	[[ ! -f etc/os-release.next ]] || mv etc/os-release.next etc/os-release
	mount --bind -o ro /usr usr
	mount --bind .usr-local usr/local
	mount --rbind /dev dev
	mount -t proc proc proc
	mount -t sysfs sysfs sys
	mount -t tmpfs -o mode=755 tmpfs run
	mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
	while IFS=: read -r _ controllers _; do
		[[ -n $controllers ]] || continue
		dir=sys/fs/cgroup/${controllers#name=}
		mkdir "$dir"
		mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$dir"
	done </proc/self/cgroup
	mkdir -p ".$DIR" ".$tools" run/old-root run/sysctl
	mount --bind -o ro "$tools" ".$tools"
	mount --bind "$DIR" ".$DIR"
	# kubelet writes these machine-wide settings unless it reads the values it wants.
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		echo "${setting#*=}" >"run/sysctl/${setting##*/}"
		mount --bind "run/sysctl/${setting##*/}" "proc/sys/${setting%=*}"
	done
	cat /proc/sys/kernel/random/uuid >run/sysctl/boot_id # A new boot ID makes kubelet report the reboot.
	mount --bind run/sysctl/boot_id proc/sys/kernel/random/boot_id
	pivot_root . run/old-root
	cd /
	umount -l /run/old-root
	mount --make-rshared /

	if [[ $host == cp ]]; then run_cp; else run_node "${host#node}"; fi
	while :; do sleep 3600 & wait $! || true; done # pid 1 stays to reap orphans
}

daemon() { "$@" >>"$DIR/logs/$host-$1.log" 2>&1 & }

run_cp() {
	daemon etcd --data-dir /run/etcd --logger zap \
		--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
		--listen-peer-urls http://127.0.0.1:2380
	daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $CP \
		--service-cluster-ip-range $SERVICES.0.0/16 --allow-privileged --enable-aggregator-routing \
		--audit-policy-file /etc/audit-policy.yaml --audit-log-path "$DIR/logs/cp-audit.log" \
		--authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction \
		--client-ca-file "$PKI/ca.crt" --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" \
		--kubelet-certificate-authority "$PKI/ca.crt" --kubelet-preferred-address-types InternalIP \
		--kubelet-client-certificate "$PKI/apiserver.crt" --kubelet-client-key "$PKI/apiserver.key" \
		--service-account-issuer https://kubernetes.default.svc.cluster.local \
		--service-account-key-file "$PKI/service-accounts.key" \
		--service-account-signing-key-file "$PKI/service-accounts.key"
	wait_for "the API server" kubectl get --raw /readyz
	daemon kube-controller-manager --kubeconfig "$PKI/controller-manager.kubeconfig" --leader-elect=false \
		--secure-port 0 --use-service-account-credentials --root-ca-file "$PKI/ca.crt" \
		--service-account-private-key-file "$PKI/service-accounts.key" --flex-volume-plugin-dir /run/volume-plugins \
		--pvclaimbinder-sync-period 1s
	daemon kube-scheduler --kubeconfig "$PKI/scheduler.kubeconfig" --leader-elect=false --secure-port 0
	daemon coredns -conf /etc/Corefile
}

run_node() {
	daemon containerd
	wait_for containerd ctr --connect-timeout 1s version
	ctr images import "$RUN/images/pause.tar"
	ctr images import "$RUN/images/busybox.tar"
	wait_for "the API server" kubectl get --raw /readyz
	daemon kubelet --config /etc/kubelet.yaml --kubeconfig "$PKI/node$1.kubeconfig" --node-ip "$NET.$((10 + $1))"
	daemon kube-proxy --config /etc/kube-proxy.yaml
}

# start_time PID: print the boot ID and start time of a live process. They distinguish it from
# a later process with the same pid.
start_time() {
	awk -v boot="$(</proc/sys/kernel/random/boot_id)" \
		'{ sub(/.*\) /, ""); if ($1 != "Z") print boot "/" $20 }' "/proc/$1/stat" 2>/dev/null || true
}

# host_pid HOST: the recorded pid of the host's `unshare`, if that process still runs.
host_pid() {
	local pid started
	[[ -f $RUN/$1/pid ]] && read -r pid started <"$RUN/$1/pid" &&
		[[ -n $started && $(start_time "$pid") == "$started" ]] && echo "$pid"
}

start_host() {
	setsid nsenter --net="/run/netns/$ID-$1" "${CLEAN_ENV[@]}" \
		unshare --pid --mount --uts --ipc --fork --kill-child bash "$RUN/cluster.sh" _join "$DIR" "$1" \
		</dev/null >>"$DIR/logs/$1-init.log" 2>&1 &
	echo "$! $(start_time $!)" >"$RUN/$1/pid"
	disown
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -exec rmdir {} +; }

stop_host() {
	local pid init dir i
	if pid=$(host_pid "$1"); then
		init=$(pgrep -P "$pid") || true
		kill -KILL "$pid" # --kill-child passes this on to the host's pid 1
		for ((i = 0; i < 100; i++)); do [[ -n $init && -e /proc/$init ]] || break; sleep 0.05; done
	fi
	rm -f "$RUN/$1/pid"
	[[ -f $RUN/$1/cgroups ]] || return 0
	# A cgroup can be removed only when empty, so this also waits for every process to end.
	while read -r dir; do wait_for "$dir to empty" remove_cgroup "$dir"; done <"$RUN/$1/cgroups"
	rm "$RUN/$1/cgroups"
}

# node_ready N: kubelet answers and the node takes pods.
node_ready() {
	kube get --raw "/api/v1/nodes/node$1/proxy/healthz" &&
		[[ $(kube get node "node$1" -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status} {.spec.taints[*].key}') =~ ^True\ (.*)$ ]] &&
		[[ ${BASH_REMATCH[1]} != *node.kubernetes.io/@(not-ready|unreachable)* ]]
}
