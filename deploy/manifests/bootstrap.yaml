# Loads the upgrade-repo image onto every node from an `isotool serve --extra IMAGE.tar` host.
# It changes no registry setting, so RKE2 does not restart. Set MIRROR and the borrowed image, apply
# this, wait for the rollout, and delete it.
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
          # Any image that every node has will do, since only the node's own ctr runs, which is
          # static. Not every release has this one; the air-gap guide picks one that the nodes report.
          image: &borrowed docker.io/rancher/mirrored-library-busybox:1.37.0
          # For TLS and a password, replace --plain-http: --tlscacert, /host/PATH_ON_THE_NODE, --user, NAME:PASSWORD
          command: [/ctr, content, fetch, --plain-http, $(MIRROR)/$(IMAGE)]
          env: &env
            - name: MIRROR
              value: mirror.example:8080
            - name: IMAGE
              value: ghcr.io/harvester-upgrade-repo/upgrade-repo:v0.1.0
            - {name: CONTAINERD_ADDRESS, value: /host/run/k3s/containerd/containerd.sock}
            - {name: CONTAINERD_NAMESPACE, value: k8s.io}
            - {name: SSL_CERT_DIR, value: /host/var/lib/ca-certificates/pem}
          securityContext: &root
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: &mounts
            - {name: host-root, mountPath: /host, readOnly: true}
            - {name: ctr, mountPath: /ctr, readOnly: true}
        - name: rename
          command: [/ctr, images, tag, --force, $(MIRROR)/$(IMAGE), $(IMAGE)]
          <<: &ctr {image: *borrowed, env: *env, securityContext: *root, volumeMounts: *mounts}
        - name: drop-old-name
          command: [/ctr, images, rm, $(MIRROR)/$(IMAGE)]
          <<: *ctr
        # The kubelet would collect an unused image that it cannot pull again.
        - name: pin
          command: [/ctr, images, label, $(IMAGE), io.cri-containerd.pinned=pinned]
          <<: *ctr
        # The rollout completes only once every node has run the image.
        - name: prove
          image: ghcr.io/harvester-upgrade-repo/upgrade-repo:v0.1.0
          imagePullPolicy: Never
          command: [isotool, version]
      containers:
        # A DaemonSet's pod must keep running. This waits for an event that never comes.
        - name: done
          command: [/ctr, events, topic==none]
          <<: *ctr
      volumes:
        - name: host-root
          hostPath: {path: /}
        # It has a mount of its own, so that the symbolic link on its path is followed on the host.
        - name: ctr
          hostPath: {path: /var/lib/rancher/rke2/bin/ctr, type: File}
