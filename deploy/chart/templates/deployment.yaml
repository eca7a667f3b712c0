apiVersion: apps/v1
kind: Deployment
metadata:
  name: upgrade-manager
  namespace: {{ .Release.Namespace }}
  labels: {{- include "upgrade-repo.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "upgrade-repo.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "upgrade-repo.labels" . | nindent 8 }}
    spec:
      serviceAccountName: upgrade-manager
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: {{ include "upgrade-repo.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [upgrade-manager, run]
          args:
            - --image={{ include "upgrade-repo.image" . }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            - --payload={{ .Values.payload }}
            - --job-backoff-limit={{ .Values.jobBackoffLimit }}
            - --pod-start-deadline={{ .Values.podStartDeadline }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            - {name: webhook, containerPort: 9443}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "upgrade-repo.selector" . | nindent 20 }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
