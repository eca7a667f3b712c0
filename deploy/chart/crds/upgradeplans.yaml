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
