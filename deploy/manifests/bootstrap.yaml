# Loads the upgrade-repo image onto every node from an `isotool serve --extra IMAGE.tar` host.
# It changes no registry setting, so RKE2 does not restart. Set MIRROR, apply this, wait for the
# rollout, and delete it.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: upgrade-repo-bootstrap
  namespace: harvester-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: upgrade-repo-bootstrap}
  template:
    metadata:
      labels: {app.kubernetes.io/name: upgrade-repo-bootstrap}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      hostNetwork: true
      tolerations:
        - operator: Exists
      initContainers:
        - name: load
          # Harvester v1.6.1 to v1.9 ship this image. Any image with sh and chroot will do.
          image: docker.io/rancher/mirrored-library-busybox:1.37.0
          env:
            - name: MIRROR
              value: mirror.example:8080
            - name: IMAGE
              value: ghcr.io/harvester-upgrade-repo/upgrade-repo:v0.1.0
            # For TLS and a password: --tlscacert PATH_ON_THE_NODE --user NAME:PASSWORD
            - name: FETCH_FLAGS
              value: --plain-http
          command:
            - sh
            - -euc
            - |
              ctr() {
                chroot /host /var/lib/rancher/rke2/bin/ctr -a /run/k3s/containerd/containerd.sock -n k8s.io "$@"
              }
              ctr content fetch $FETCH_FLAGS "$MIRROR/$IMAGE" >/dev/null
              ctr images tag --force "$MIRROR/$IMAGE" "$IMAGE"
              ctr images rm "$MIRROR/$IMAGE"
              # The kubelet would collect an unused image that it cannot pull again.
              ctr images label "$IMAGE" io.cri-containerd.pinned=pinned
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [SYS_CHROOT]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: host-root, mountPath: /host, readOnly: true}
        # The rollout completes only once every node has run the image.
        - name: prove
          image: ghcr.io/harvester-upgrade-repo/upgrade-repo:v0.1.0
          imagePullPolicy: Never
          command: [isotool, version]
      containers:
        - name: done
          image: docker.io/rancher/mirrored-library-busybox:1.37.0
          command: [sleep, "2147483647"]
          securityContext:
            runAsUser: 65532
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: host-root
          hostPath: {path: /}
