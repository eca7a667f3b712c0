apiVersion: v2
name: upgrade-repo
description: Upgrades a Harvester cluster from its ISO, driven by an UpgradePlan
type: application
version: 0.1.0
appVersion: v0.1.0
sources:
  - https://github.com/harvester-upgrade-repo/upgrade-repo
keywords: [harvester, upgrade, air-gap]
