{{- define "upgrade-repo.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: 30
clientConfig:
  service: {name: upgrade-manager-webhook, namespace: {{ (index . 0).Release.Namespace }}, path: {{ index . 1 }}}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: upgrade-manager-webhook
  namespace: {{ .Release.Namespace }}
  labels: {{- include "upgrade-repo.labels" . | nindent 4 }}
spec:
  selector: {{- include "upgrade-repo.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# The manager writes its certificate here. The chart creates the Secret so that uninstalling removes it.
apiVersion: v1
kind: Secret
metadata:
  name: upgrade-manager-webhook-tls
  namespace: {{ .Release.Namespace }}
  labels: {{- include "upgrade-repo.labels" . | nindent 4 }}
type: Opaque
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: upgrade-manager
  labels: {{- include "upgrade-repo.labels" . | nindent 4 }}
webhooks:
  - name: upgradeplans.management.harvesterhci.io
    {{- include "upgrade-repo.webhook" (list . "/mutate-upgradeplan") | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [management.harvesterhci.io], apiVersions: [v1beta1], resources: [upgradeplans], operations: [CREATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: upgrade-manager
  labels: {{- include "upgrade-repo.labels" . | nindent 4 }}
webhooks:
  - name: upgradeplans.management.harvesterhci.io
    {{- include "upgrade-repo.webhook" (list . "/validate-upgradeplan") | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [management.harvesterhci.io], apiVersions: [v1beta1], resources: [upgradeplans], operations: [CREATE, UPDATE, DELETE]}
  - name: upgrades.management.harvesterhci.io
    {{- include "upgrade-repo.webhook" (list . "/validate-upgrade") | nindent 4 }}
    # A manager that is down must not block Harvester's own upgrade.
    failurePolicy: Ignore
    rules:
      - {apiGroups: [harvesterhci.io], apiVersions: [v1beta1], resources: [upgrades], operations: [CREATE, DELETE]}
