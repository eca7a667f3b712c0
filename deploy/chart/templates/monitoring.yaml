{{- if .Values.serviceMonitor.enabled -}}
apiVersion: v1
kind: Service
metadata:
  name: upgrade-manager-metrics
  namespace: {{ .Release.Namespace }}
  labels: {{- include "upgrade-repo.labels" . | nindent 4 }}
spec:
  selector: {{- include "upgrade-repo.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: upgrade-manager
  namespace: {{ .Release.Namespace }}
  labels: {{- include "upgrade-repo.labels" . | fromYaml | merge (deepCopy .Values.serviceMonitor.labels) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "upgrade-repo.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: upgrade-repo
  namespace: {{ .Release.Namespace }}
  labels: {{- include "upgrade-repo.labels" . | fromYaml | merge (deepCopy .Values.serviceMonitor.labels) | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [harvester-system]
  selector:
    matchLabels:
      management.harvesterhci.io/upgrade-component: repo
  endpoints:
    - {port: http, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
