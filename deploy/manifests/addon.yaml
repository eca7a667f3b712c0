# Installs the chart as a Harvester add-on. Set repo to a chart repository that holds it, such as
# /charts/ on `isotool serve --extra upgrade-repo-0.1.0.tgz`.
apiVersion: harvesterhci.io/v1beta1
kind: Addon
metadata:
  name: upgrade-repo
  namespace: harvester-system
  # Harvester refuses to delete an Addon that lacks this label.
  labels: {addon.harvesterhci.io/experimental: "true"}
spec:
  enabled: true
  repo: http://mirror.example:8080/charts
  chart: upgrade-repo
  version: 0.1.0
  valuesContent: |
    payload: toolkit
