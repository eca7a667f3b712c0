/** These keys of the release file are listed first, under their usual names. */
const leading = new Map([
  ["harvester", "Harvester"],
  ["os", "Operating system"],
  ["kubernetes", "Kubernetes"],
  ["rancher", "Rancher"],
  ["kubevirt", "KubeVirt"],
  ["harvesterChart", "Harvester chart"],
  ["monitoringChart", "Monitoring chart"],
  ["loggingChart", "Logging chart"],
  ["loggingChartHarvesterEventRouter", "Event router"],
  ["installer", "Installer"],
]);

/** @param {string} key */
export const componentName = (key) => leading.get(key) ?? key.replace(/^rancherDependencies\.(.*)\./, "$1 ");

/** componentKeys puts the keys of a release file in the order in which they are shown. @param {string[]} keys */
export const componentKeys = (keys) =>
  [...new Set([...leading.keys(), ...keys])].filter((key) => keys.includes(key) && key !== "minUpgradableVersion");
