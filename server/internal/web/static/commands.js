// This module gives the commands to copy for the shown release.

import { loginFlags, managerCommand, quoted, repoFlags, repoURL, serverRoot, shownRelease, useAddress } from "./address.js";
import { api, repeat } from "./api.js";
import { fill, h } from "./dom.js";
import { card, command, hint, notice } from "./widgets.js";

/** @import { Program, Release, Status } from "./types.js" */

/** @param {Status} status @param {Release} release @param {AbortSignal} signal */
export function commandsCard(status, release, signal) {
  /** @type {Program[] | undefined} */
  let programs;
  const lines = h("div", { class: "commands" });
  const address = h("input", { type: "url", value: serverRoot(status), spellcheck: "false" });
  const update = () => fill(lines, release.kind === "full" && staging(status, release, programs), upgrading(status, release), others(status, release));
  address.addEventListener("input", () => {
    useAddress(address.value.trim());
    update();
  });
  update();
  repeat(signal, async () => {
    ({ programs } = await api.programs(signal));
    update();
  });
  return card("Commands", h("label", {}, "This server, as the nodes reach it", address), lines);
}

/** group is left out if it has nothing to show. @param {string} title @param {(Node | string | false | undefined)[]} lines */
const group = (title, ...lines) => lines.some(Boolean) && [h("h3", {}, title), ...lines];

/** @param {Status} status @param {Release} release @param {Program[] | undefined} programs is undefined until they are known */
function staging(status, { architecture }, programs) {
  const lacksProgram = architecture && programs && !programs.some((program) => program.os === "linux" && program.architecture === architecture);
  return group("Before the maintenance window",
    isLoopback(serverRoot(status)) && notice("warn", "Nodes cannot reach a loopback address. Enter this server's own address above."),
    lacksProgram && notice("warn", `Staging needs isotool for linux/${architecture}, which this server lacks. Start it with --program.`),
    command("Ask whether the upgrade will work; it only reads", managerCommand(status, "preflight")),
    command("See what each node needs", `${managerCommand(status, "stage")} --dry-run`),
    command("Put the images on every node", managerCommand(status, "stage")),
    command("On the day: check that they are still there", managerCommand(status, "audit")),
    serverRoot(status).startsWith("https:") && hint("If the server's certificate is from a private CA, add --ca-file FILE."));
}

/** @param {string} address */
const isLoopback = (address) => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(address).hostname);

/** @param {Status} status @param {Release} release */
function upgrading(status, release) {
  // Harvester sends no password when it downloads the ISO of a Version.
  return release.kind === "full" && !!shownRelease(status).iso && !status.needsPassword && group("Upgrade",
    command("Offer this release in Harvester's dashboard", `kubectl create -f ${repoURL(status, "/version.yaml")}`),
    command("Or upgrade with the upgrade manager", `upgrade-manager start ${repoURL(status, "/version.yaml")}`));
}

/** @param {Status} status @param {Release} release */
function others(status, release) {
  const { iso } = shownRelease(status);
  const curl = status.needsPassword ? "curl -u USER" : "curl";
  const full = release.kind === "full";
  return group("Use the mirror",
    full && command("On a node: load the images that it lacks", `isotool preload ${repoFlags(status)}`),
    full && command("Write a Setting that adds this server as a registry mirror",
      `kubectl get settings.harvesterhci.io containerd-registry -o yaml | isotool mirror-config ${quoted(serverRoot(status))}${loginFlags(status)} --merge - >registry.yaml`),
    iso && command("Download the ISO", `${curl} -fO ${repoURL(status, `/iso/${iso}`)}`));
}
