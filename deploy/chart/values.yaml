# The manager, the repo and the preload and cleanup Jobs all run this image, so every node needs it.
image:
  repository: ghcr.io/harvester-upgrade-repo/upgrade-repo
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The image whose upgrade scripts run. A plan can override it with the annotation
# management.harvesterhci.io/payload.
#   toolkit: rancher/harvester-upgrade-toolkit, from a registry
#   iso:     rancher/harvester-upgrade, from the ISO; for air-gapped sites
payload: toolkit

# How many times a failed Job is retried before it fails the plan.
jobBackoffLimit: 6
# How long a node may take to start the payload image or ours before preload fails.
podStartDeadline: 10m
# Further flags for `upgrade-manager run`.
extraArgs: []

# One replica leads at a time. A second keeps the webhooks answering while the first is drained.
replicas: 1
priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 512Mi}
nodeSelector: {}
# Leave out node.kubernetes.io/unschedulable: a drained manager must move to another node.
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
  - {key: kubevirt.io/drain, operator: Exists, effect: NoSchedule}
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}

# ServiceMonitors let Prometheus scrape the manager and each plan's repo. They need the
# rancher-monitoring add-on.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
