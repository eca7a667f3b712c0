# shellcheck shell=bash
# Part of cluster.sh: the programs, images, certificates, configuration and network of each host.

# link_programs: gather the cluster's programs in $BIN. Debian's are found in /usr.
link_programs() {
	local tools program
	tools=$(realpath -m "${UPGRADE_REPO_TOOLS:-/var/tmp/upgrade-repo/tools}")
	local programs=("$tools"/conda/bin/{etcd,coredns,helm,kubectl,kubelet,kube-{apiserver,controller-manager,scheduler,proxy}})
	if [[ ${RIG_CONTAINERD:-} == debian ]]; then
		programs+=(/usr/bin/{containerd,ctr,containerd-shim-runc-v2})
	else
		programs+=("$tools"/containerd2/{containerd,ctr,containerd-shim-runc-v2})
	fi
	for program in "${programs[@]}" /bin/busybox /usr/sbin/{runc,iptables,conntrack} /usr/lib/cni/bridge; do
		[[ -x $program ]] || die "$program is missing; run .ci/install"
	done
	mkdir "$BIN"
	ln -s "${programs[@]}" "$BIN"
	echo "$tools" >"$RUN/tools"
}

# make_image NAME ROOTFS CONFIG_JSON OUT: write a one-layer image as a Docker archive.
make_image() {
	local tmp sum
	tmp=$(mktemp -d)
	tar -C "$2" --sort=name --mtime=@0 --numeric-owner -cf "$tmp/layer.tar" .
	sum=$(sha256sum <"$tmp/layer.tar")
	printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
		"$(dpkg --print-architecture)" "$3" "${sum%% *}" >"$tmp/config.json"
	printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$1" >"$tmp/manifest.json"
	tar -C "$tmp" -cf "$4" manifest.json config.json layer.tar
	rm -r "$tmp"
}

make_base_images() {
	local p rootfs=$RUN/images/rootfs
	install -d "$rootfs" "$rootfs"/{bin,etc}
	install -d -m 1777 "$rootfs/tmp"
	install /bin/busybox "$rootfs/bin"
	for p in $(/bin/busybox --list); do [[ $p == busybox ]] || ln -s busybox "$rootfs/bin/$p"; done
	make_image $PAUSE_IMAGE "$rootfs" '{"User":"65535:65535","Entrypoint":["/bin/sleep","2147483647"]}' "$RUN/images/pause.tar"
	make_image $BUSYBOX_IMAGE "$rootfs" '{"Env":["PATH=/bin"],"Cmd":["sh"]}' "$RUN/images/busybox.tar"
	rm -r "$rootfs"
}

# identity NAME SUBJECT [SANS]: write NAME.key, NAME.crt and NAME.kubeconfig to $PKI.
identity() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "$2" \
		-CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" -keyout "$PKI/$1.key" -out "$PKI/$1.crt" \
		-addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
		${3:+-addext "subjectAltName=$3"} 2>>"$DIR/logs/openssl.log"
	cat >"$PKI/$1.kubeconfig" <<-END
		apiVersion: v1
		kind: Config
		clusters: [{name: rig, cluster: {server: "https://$CP:6443", certificate-authority: "$PKI/ca.crt"}}]
		users: [{name: rig, user: {client-certificate: "$PKI/$1.crt", client-key: "$PKI/$1.key"}}]
		contexts: [{name: rig, context: {cluster: rig, user: rig}}]
		current-context: rig
	END
}

# make_root HOST: the host's root directory, with just enough of /etc.
make_root() {
	local root=$RUN/$1/root
	install -d "$root" "$root"/{etc,usr,proc,sys,dev,run,var/log,var/lib,root,.usr-local}
	install -d -m 1777 "$root/tmp"
	cp -a /bin /sbin /lib /lib64 "$root" # symbolic links into /usr
	ln -s /run "$root/var/run"
	cp -a /etc/{alternatives,passwd,group,protocols} "$root/etc"
	cp -L /etc/os-release "$root/etc" # Each host gets a copy, so that a test can change its OS.
	openssl rand -hex 16 >"$root/etc/machine-id"
	echo "127.0.0.1 localhost" >"$root/etc/hosts"
	echo "nameserver $CP" >"$root/etc/resolv.conf"
}

configure_cp() {
	make_root cp
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=rig-ca \
		-keyout "$PKI/ca.key" -out "$PKI/ca.crt" 2>>"$DIR/logs/openssl.log"
	openssl ecparam -name prime256v1 -genkey -noout -out "$PKI/service-accounts.key"
	identity admin /O=system:masters/CN=admin
	identity apiserver /O=system:masters/CN=apiserver \
		"IP:$CP,IP:$SERVICES.0.1,DNS:kubernetes,DNS:kubernetes.default,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local"
	identity controller-manager /CN=system:kube-controller-manager
	identity scheduler /CN=system:kube-scheduler
	identity proxy /CN=system:kube-proxy

	# The API server logs the requests of pods, and its answers, in DIR/logs/cp-audit.log.
	cat >"$RUN/cp/root/etc/audit-policy.yaml" <<-END
		apiVersion: audit.k8s.io/v1
		kind: Policy
		omitStages: [RequestReceived]
		rules:
		- {level: None, userGroups: ["system:serviceaccounts:kube-system"]}
		- {level: Metadata, userGroups: ["system:serviceaccounts"]}
	END

	# CoreDNS forwards nothing, so only cluster.local and the lines that tests add to DIR/run/hosts resolve.
	echo "$CP cp" >"$RUN/hosts"
	cat >"$RUN/cp/root/etc/Corefile" <<-END
		cluster.local {
		  bind $CP
		  errors
		  kubernetes {
		    kubeconfig $PKI/admin.kubeconfig rig
		    ttl 1
		  }
		}
		. {
		  bind $CP
		  hosts $RUN/hosts {
		    reload 1s
		    ttl 1
		  }
		}
	END
}

configure_node() {
	local n=$1 root=$RUN/node$1/root ip=$NET.$((10 + $1))
	make_root "node$n"
	mkdir -p "$root"/etc/{cni/net.d,containerd} "$root$AGENT/etc/containerd/certs.d"
	ln -s "$BIN" "$root${AGENT%/*}/bin" # RKE2 also makes this an absolute link.
	identity "node$n" "/O=system:nodes/CN=system:node:node$n" "IP:$ip,DNS:node$n"
	echo "$ip node$n" >>"$RUN/hosts"

	# Format 2 suits containerd 1.6, and 2.x converts it. restrict_oom_score_adj lets pods
	# start where root lacks CAP_SYS_RESOURCE.
	cat >"$root/etc/containerd/config.toml" <<-END
		version = 2
		root = "$AGENT/containerd"
		state = "${SOCKET%/*}"
		[grpc]
		address = "$SOCKET"
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "$PAUSE_IMAGE"
		restrict_oom_score_adj = true
		disable_apparmor = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
		conf_dir = "/etc/cni/net.d"
		[plugins."io.containerd.grpc.v1.cri".registry]
		config_path = "$AGENT/etc/containerd/certs.d"
	END
	cat >"$root/etc/cni/net.d/10-rig.conflist" <<-END
		{"cniVersion": "1.0.0", "name": "rig", "plugins": [
		  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
		   "ipam": {"type": "host-local", "subnet": "$PODS.$n.0/24", "dataDir": "/run/cni"}},
		  {"type": "portmap", "capabilities": {"portMappings": true}}]}
	END
	# Images cannot be pulled again and the disk is shared, so collection and eviction are off.
	cat >"$root/etc/kubelet.yaml" <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix://$SOCKET
		authentication: {x509: {clientCAFile: "$PKI/ca.crt"}}
		tlsCertFile: $PKI/node$n.crt
		tlsPrivateKeyFile: $PKI/node$n.key
		clusterDNS: [$CP]
		clusterDomain: cluster.local
		cgroupDriver: cgroupfs
		failSwapOn: false
		oomScoreAdj: 0
		imageGCHighThresholdPercent: 100
		evictionHard: {memory.available: 100Mi}
		nodeStatusUpdateFrequency: 2s
		volumePluginDir: /var/lib/kubelet/volume-plugins
	END
	# The zeros keep kube-proxy away from the machine-wide conntrack settings.
	cat >"$root/etc/kube-proxy.yaml" <<-END
		apiVersion: kubeproxy.config.k8s.io/v1alpha1
		kind: KubeProxyConfiguration
		clientConnection: {kubeconfig: "$PKI/proxy.kubeconfig"}
		mode: iptables
		clusterCIDR: $PODS.0.0/16
		oomScoreAdj: 0
		conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
	END
}

add_netns() {
	ip netns add "$ID-$1"
	echo "$ID-$1" >>"$RUN/netns"
	ip -n "$ID-$1" link set lo up
	ip netns exec "$ID-$1" sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
}

# A bridge in cp joins the nodes; pod networks are routed, and cp reaches Services via node1.
make_network() {
	local n m cp=$ID-cp ns
	mountpoint -q /run/netns || touch "$RUN/mounted-run-netns"
	add_netns cp
	ip -n "$cp" link add br0 type bridge
	ip -n "$cp" addr add $CP/24 dev br0
	ip -n "$cp" link set br0 up
	for ((n = 1; n <= $1; n++)); do
		ns=$ID-node$n
		add_netns "node$n"
		ip -n "$cp" link add "node$n" type veth peer name eth0 netns "$ns"
		ip -n "$cp" link set "node$n" master br0 up
		ip -n "$ns" addr add "$NET.$((10 + n))/24" dev eth0
		ip -n "$ns" link set eth0 up
		ip -n "$ns" route add $SERVICES.0.0/16 dev eth0
		ip -n "$cp" route add "$PODS.$n.0/24" via "$NET.$((10 + n))"
		for ((m = 1; m <= $1; m++)); do
			((m == n)) || ip -n "$ns" route add "$PODS.$m.0/24" via "$NET.$((10 + m))"
		done
	done
	ip -n "$cp" route add $SERVICES.0.0/16 via $NET.11
}
