apiVersion: v1
kind: ServiceAccount
metadata:
  name: upgrade-manager
  namespace: {{ .Release.Namespace }}
  labels: {{- include "upgrade-repo.labels" . | nindent 4 }}
{{- include "upgrade-repo.role" (list . "upgrade-manager" "") }}
rules:
  - {apiGroups: [management.harvesterhci.io], resources: [upgradeplans], verbs: [get, list, watch, patch]}
  - {apiGroups: [management.harvesterhci.io], resources: [upgradeplans/status], verbs: [update]}
  - {apiGroups: [management.harvesterhci.io], resources: [upgradeplans/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  # The disk check reads each kubelet's disk use and image collection threshold.
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
  # The admission checks read these.
  - {apiGroups: [harvesterhci.io], resources: [settings], verbs: [get]}
  - {apiGroups: [harvesterhci.io], resources: [addons, virtualmachinebackups, schedulevmbackups], verbs: [list]}
  - {apiGroups: [kubevirt.io], resources: [virtualmachines, virtualmachineinstances], verbs: [list]}
  # The record notes when a VM that was stopped runs again.
  - {apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [get]}
  # Cleanup keeps the images that workloads name.
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list]}
  - {apiGroups: [""], resources: [pods, podtemplates, replicationcontrollers], verbs: [list]}
  # When an Upgrade is deleted, Harvester deletes the StorageClass of its name, so that name is avoided.
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
  # The manager writes its own certificate authority into its webhooks.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [upgrade-manager]
    verbs: [get, update]
{{- include "upgrade-repo.role" (list . "upgrade-manager-self" .Release.Namespace) }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [upgrade-manager-webhook-tls], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [upgrade-manager], verbs: [get, update]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
{{- include "upgrade-repo.role" (list . "upgrade-manager" "harvester-system") }}
rules:
  # Jobs here can run as service account harvester, so this amounts to cluster-admin.
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, patch, delete, deletecollection]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch, create, deletecollection]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch, create, deletecollection]}
  # ConfigMaps also hold each plan's record and the logs of its failed pods.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, patch, deletecollection]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [harvesterhci.io], resources: [virtualmachineimages], verbs: [get, list, watch, create, deletecollection]}
  - {apiGroups: [harvesterhci.io], resources: [upgrades], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [harvesterhci.io], resources: [versions], verbs: [get]}
{{- include "upgrade-repo.role" (list . "upgrade-manager" "fleet-local") }}
rules:
  # Rancher's drain handshake is in annotations of the machine-plan Secrets.
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch, patch]}
  - {apiGroups: [provisioning.cattle.io], resources: [clusters], resourceNames: [local], verbs: [get, patch]}
  - {apiGroups: [management.cattle.io], resources: [managedcharts], verbs: [get, list, patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], resourceNames: [local], verbs: [get]}
{{- include "upgrade-repo.role" (list . "upgrade-manager" "longhorn-system") }}
rules:
  - {apiGroups: [longhorn.io], resources: [volumes], verbs: [list]}
  - {apiGroups: [longhorn.io], resources: [settings], resourceNames: [replica-replenishment-wait-interval], verbs: [get, patch]}
{{- include "upgrade-repo.role" (list . "upgrade-manager" "kube-system") }}
rules:
  - {apiGroups: [harvesterhci.io], resources: [addons], resourceNames: [descheduler], verbs: [get, patch]}
{{- include "upgrade-repo.role" (list . "upgrade-manager" "cattle-system") }}
rules:
  # The cluster script leaves a Plan behind when its pod dies, and every retry then fails.
  - {apiGroups: [upgrade.cattle.io], resources: [plans], verbs: [delete]}
{{- include "upgrade-repo.role" (list . "upgrade-manager" "default") }}
rules:
  # The certificate check reads the API servers' addresses.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  # Kubernetes stores the events of a cluster-scoped object in this namespace.
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
