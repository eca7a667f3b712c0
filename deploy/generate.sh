#!/usr/bin/env bash
# Writes the single-file installer and its kustomization, from the chart, into the folder given.
set -euo pipefail
chart=$(dirname "$0")/chart
out=${1:?usage: generate.sh DIR}
readonly NOTICE='# Generated from deploy/chart by "make manifests". Do not edit.'

installer=$(helm template upgrade-repo "$chart" --namespace harvester-system --include-crds)
image=$(sed -n 's/^ *image: \(.*:.*\)/\1/p' <<<"$installer")

mkdir -p "$out"
# Helm releases differ in where they leave blank lines and Source comments.
{ echo "$NOTICE"; grep -vE '^(# Source: .*)?$' <<<"$installer"; } >"$out/install.yaml"
cat >"$out/kustomization.yaml" <<END
$NOTICE
# To run another image than $image,
# set it with "images" in a kustomization that has this folder as a resource.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - install.yaml
END
