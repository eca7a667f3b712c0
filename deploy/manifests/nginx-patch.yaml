# Puts isotool in place of nginx under Harvester's built-in upgrade, v1.7 and later:
#
#   kubectl -n harvester-system patch deployment upgrade-repo-UPGRADE --patch-file nginx-patch.yaml
#
# Patch as soon as the Deployment exists: a later rollout can interrupt a node's image import.
spec:
  template:
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        # CDI writes disk.img with mode 0660, as its own user and root's group.
        runAsUser: 107
        runAsGroup: 107
        supplementalGroups: [0]
        seccompProfile: {type: RuntimeDefault}
        # Harvester's Service and readiness probe expect port 80.
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "80"}
      containers:
        - name: nginx-iso-server
          image: ghcr.io/harvester-upgrade-repo/upgrade-repo:v0.1.0
          command: [isotool]
          # The built-in upgrade asks only for files, so nothing is indexed unless someone pulls.
          args: [serve, /iso/disk.img, --listen=:80, --index=lazy, --cache-dir=/cache]
          securityContext:
            $patch: replace
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Harvester's probe needs a shell and the mounted ISO, and this container has neither.
          livenessProbe:
            $patch: replace
            httpGet: {path: /healthz, port: 80}
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cache, mountPath: /cache}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: 6Gi}
