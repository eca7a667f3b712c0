# Generated from deploy/chart by "make manifests". Do not edit.
---
# The schema equals that of Harvester's Upgrade Manager, so that its manifests and its
# payload scripts work unchanged. Everything this project adds is an annotation.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: upgradeplans.management.harvesterhci.io
spec:
  group: management.harvesterhci.io
  scope: Cluster
  names:
    kind: UpgradePlan
    listKind: UpgradePlanList
    plural: upgradeplans
    singular: upgradeplan
    shortNames: [up, ups]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: VERSION, type: string, jsonPath: .spec.version}
        - {name: CURRENTPHASE, type: string, jsonPath: .status.currentPhase}
        - {name: AVAILABLE, type: string, jsonPath: ".status.conditions[?(@.type=='Available')].status"}
        - {name: PROGRESSING, type: string, jsonPath: ".status.conditions[?(@.type=='Progressing')].status"}
        - {name: DEGRADED, type: string, jsonPath: ".status.conditions[?(@.type=='Degraded')].status"}
        - {name: AGE, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One upgrade of the cluster to one Harvester release.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which release to install, and how.
              type: object
              x-kubernetes-validations:
                - rule: has(self.version) || has(self.image)
                  message: set spec.version or spec.image
                - rule: "has(self.version) ? has(oldSelf.version) && self.version == oldSelf.version : !has(oldSelf.version)"
                  message: spec.version is immutable
                - rule: "has(self.image) ? has(oldSelf.image) && self.image == oldSelf.image : !has(oldSelf.image)"
                  message: spec.image is immutable
                - rule: "has(self.upgrade) ? has(oldSelf.upgrade) && self.upgrade == oldSelf.upgrade : !has(oldSelf.upgrade)"
                  message: spec.upgrade is immutable
              properties:
                version:
                  description: A Version in harvester-system. It is not looked up when image is set.
                  type: string
                  minLength: 1
                image:
                  description: A VirtualMachineImage in harvester-system that already holds the ISO.
                  type: string
                upgrade:
                  description: The tag of the payload image. The default is the release's version.
                  type: string
                force:
                  description: Skips the check that this cluster may upgrade to the release, and no other.
                  type: boolean
                imagePreloadOption:
                  type: object
                  properties:
                    concurrency:
                      description: How many nodes preload at once. Zero means all; a negative number skips preload.
                      type: integer
                nodeUpgradeOption:
                  type: object
                  properties:
                    pauseNodes:
                      description: Nodes to hold before they are drained. Removing a name releases that node.
                      type: array
                      x-kubernetes-list-type: set
                      items: {type: string, minLength: 1}
                restoreVM:
                  description: Starts the VMs again that were stopped because they cannot migrate.
                  type: boolean
            status:
              description: How far the upgrade has come.
              type: object
              properties:
                conditions:
                  description: Available, Progressing and Degraded.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [lastTransitionTime, message, reason, status, type]
                    properties:
                      type:
                        type: string
                        maxLength: 316
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason:
                        type: string
                        minLength: 1
                        maxLength: 1024
                        pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      message: {type: string, maxLength: 32768}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
                      lastTransitionTime: {type: string, format: date-time}
                currentPhase:
                  type: string
                phaseTransitionTimestamps:
                  description: One entry for each change of phase.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [phase, phaseTransitionTimestamp]
                    properties:
                      phase: {type: string}
                      phaseTransitionTimestamp: {type: string, format: date-time}
                isoImageID:
                  description: The VirtualMachineImage that holds the ISO. Empty when the ISO is streamed.
                  type: string
                nodeUpgradeStatuses:
                  description: Each node's state, by node name.
                  type: object
                  x-kubernetes-map-type: atomic
                  additionalProperties:
                    type: object
                    properties:
                      state: {type: string}
                      reason: {type: string}
                      message: {type: string}
                previousVersion:
                  description: The cluster's version when the plan started.
                  type: string
                provisionGeneration:
                  description: The number that the plan writes to the provisioning Cluster to start the node roll.
                  type: integer
                releaseMetadata:
                  description: The versions in the release file of the ISO.
                  type: object
                  properties:
                    harvester: {type: string}
                    harvesterChart: {type: string}
                    os: {type: string}
                    kubernetes: {type: string}
                    rancher: {type: string}
                    monitoringChart: {type: string}
                    minUpgradableVersion: {type: string}
                singleNode:
                  description: The node's name, when the cluster has exactly one.
                  type: string
                version:
                  description: A copy of the Version, which Harvester may delete while the plan runs.
                  type: object
                  required: [isoURL]
                  properties:
                    isoURL: {type: string}
                    isoChecksum: {type: string}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: upgrade-manager
  namespace: harvester-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
---
# The manager writes its certificate here. The chart creates the Secret so that uninstalling removes it.
apiVersion: v1
kind: Secret
metadata:
  name: upgrade-manager-webhook-tls
  namespace: harvester-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: upgrade-manager
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: upgrade-manager
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upgrade-manager}
subjects:
  - {kind: ServiceAccount, name: upgrade-manager, namespace: harvester-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upgrade-manager-self
  namespace: harvester-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [upgrade-manager-webhook-tls], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [upgrade-manager], verbs: [get, update]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upgrade-manager
  namespace: harvester-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upgrade-manager
  namespace: fleet-local
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
rules:
  # Rancher's drain handshake is in annotations of the machine-plan Secrets.
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch, patch]}
  - {apiGroups: [provisioning.cattle.io], resources: [clusters], resourceNames: [local], verbs: [get, patch]}
  - {apiGroups: [management.cattle.io], resources: [managedcharts], verbs: [get, list, patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], resourceNames: [local], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upgrade-manager
  namespace: longhorn-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
rules:
  - {apiGroups: [longhorn.io], resources: [volumes], verbs: [list]}
  - {apiGroups: [longhorn.io], resources: [settings], resourceNames: [replica-replenishment-wait-interval], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upgrade-manager
  namespace: kube-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
rules:
  - {apiGroups: [harvesterhci.io], resources: [addons], resourceNames: [descheduler], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upgrade-manager
  namespace: cattle-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
rules:
  # The cluster script leaves a Plan behind when its pod dies, and every retry then fails.
  - {apiGroups: [upgrade.cattle.io], resources: [plans], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upgrade-manager
  namespace: default
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
rules:
  # The certificate check reads the API servers' addresses.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  # Kubernetes stores the events of a cluster-scoped object in this namespace.
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upgrade-manager-self
  namespace: harvester-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upgrade-manager-self}
subjects:
  - {kind: ServiceAccount, name: upgrade-manager, namespace: harvester-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upgrade-manager
  namespace: harvester-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upgrade-manager}
subjects:
  - {kind: ServiceAccount, name: upgrade-manager, namespace: harvester-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upgrade-manager
  namespace: fleet-local
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upgrade-manager}
subjects:
  - {kind: ServiceAccount, name: upgrade-manager, namespace: harvester-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upgrade-manager
  namespace: longhorn-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upgrade-manager}
subjects:
  - {kind: ServiceAccount, name: upgrade-manager, namespace: harvester-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upgrade-manager
  namespace: kube-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upgrade-manager}
subjects:
  - {kind: ServiceAccount, name: upgrade-manager, namespace: harvester-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upgrade-manager
  namespace: cattle-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upgrade-manager}
subjects:
  - {kind: ServiceAccount, name: upgrade-manager, namespace: harvester-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upgrade-manager
  namespace: default
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upgrade-manager}
subjects:
  - {kind: ServiceAccount, name: upgrade-manager, namespace: harvester-system}
---
apiVersion: v1
kind: Service
metadata:
  name: upgrade-manager-webhook
  namespace: harvester-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
spec:
  selector:
    app.kubernetes.io/name: upgrade-manager
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: upgrade-manager
  namespace: harvester-system
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: upgrade-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: upgrade-manager
        app.kubernetes.io/part-of: upgrade-repo
    spec:
      serviceAccountName: upgrade-manager
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: ghcr.io/harvester-upgrade-repo/upgrade-repo:v0.1.0
          imagePullPolicy: IfNotPresent
          command: [upgrade-manager, run]
          args:
            - --image=ghcr.io/harvester-upgrade-repo/upgrade-repo:v0.1.0
            - --image-pull-policy=IfNotPresent
            - --payload=toolkit
            - --job-backoff-limit=6
            - --pod-start-deadline=10m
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
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 64Mi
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
                  matchLabels:
                    app.kubernetes.io/name: upgrade-manager
      tolerations:
        - key: CriticalAddonsOnly
          operator: Exists
        - effect: NoSchedule
          key: kubevirt.io/drain
          operator: Exists
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: upgrade-manager
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
webhooks:
  - name: upgradeplans.management.harvesterhci.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    clientConfig:
      service: {name: upgrade-manager-webhook, namespace: harvester-system, path: /mutate-upgradeplan}
    failurePolicy: Fail
    rules:
      - {apiGroups: [management.harvesterhci.io], apiVersions: [v1beta1], resources: [upgradeplans], operations: [CREATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: upgrade-manager
  labels:
    app.kubernetes.io/name: upgrade-manager
    app.kubernetes.io/part-of: upgrade-repo
webhooks:
  - name: upgradeplans.management.harvesterhci.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    clientConfig:
      service: {name: upgrade-manager-webhook, namespace: harvester-system, path: /validate-upgradeplan}
    failurePolicy: Fail
    rules:
      - {apiGroups: [management.harvesterhci.io], apiVersions: [v1beta1], resources: [upgradeplans], operations: [CREATE, UPDATE, DELETE]}
  - name: upgrades.management.harvesterhci.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    clientConfig:
      service: {name: upgrade-manager-webhook, namespace: harvester-system, path: /validate-upgrade}
    # A manager that is down must not block Harvester's own upgrade.
    failurePolicy: Ignore
    rules:
      - {apiGroups: [harvesterhci.io], apiVersions: [v1beta1], resources: [upgrades], operations: [CREATE, DELETE]}
