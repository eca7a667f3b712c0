{{/* Names do not include the release's name, because a cluster can have only one manager. */}}

{{- define "upgrade-repo.selector" -}}
app.kubernetes.io/name: upgrade-manager
{{- end }}

{{- define "upgrade-repo.labels" -}}
{{ include "upgrade-repo.selector" . }}
app.kubernetes.io/part-of: upgrade-repo
{{- end }}

{{- define "upgrade-repo.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/*
Renders a binding for the manager and the start of its Role. The caller appends the rules.
It takes the root context, a name, and a namespace. An empty namespace makes it a ClusterRole.
*/}}
{{- define "upgrade-repo.role" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $namespace := index . 2 }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" -}}
{{- range list (print $kind "Binding") $kind }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ . }}
  {{- end }}
  labels: {{- include "upgrade-repo.labels" $root | nindent 4 }}
{{- if ne . $kind }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: upgrade-manager, namespace: {{ $root.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
