# Serves an ISO's files and images to the cluster, with no manager. Set the variable ISO first.
# Pods reach it at http://upgrade-repo.upgrade-repo, and containerd at port 30808 of any node.
apiVersion: v1
kind: Namespace
metadata:
  name: upgrade-repo
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: upgrade-repo
  namespace: upgrade-repo
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: upgrade-repo}
  template:
    metadata:
      labels: {app.kubernetes.io/name: upgrade-repo}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: repo
          image: ghcr.io/harvester-upgrade-repo/upgrade-repo:v0.1.0
          command: [isotool, serve, $(ISO), --listen=:8080, --cache-dir=/cache]
          env:
            - name: ISO
              value: http://mirror.example:8080/harvester.iso
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cache, mountPath: /cache}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: 6Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: upgrade-repo
  namespace: upgrade-repo
spec:
  type: NodePort
  selector: {app.kubernetes.io/name: upgrade-repo}
  ports:
    - {name: http, port: 80, targetPort: http, nodePort: 30808}
