# Generated from deploy/chart by "make manifests". Do not edit.
# To run another image than ghcr.io/harvester-upgrade-repo/upgrade-repo:v0.1.0,
# set it with "images" in a kustomization that has this folder as a resource.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - install.yaml
