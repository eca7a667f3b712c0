import { managerCommand, quoted, repoFlags, shownRelease } from "./address.js";
import { api, repeat } from "./api.js";
import { componentKeys, componentName } from "./components.js";
import { fill, h } from "./dom.js";
import { bytes, decoded, repositoryOf } from "./format.js";
import { wholeWay } from "./path.js";
import { card, changesAddress, code, command, figure, hint, imageLink, imageName, notice, table, versionLinks } from "./widgets.js";

/** @import { Diff, Release, Status, UpgradePath, View } from "./types.js" */

/** An ISO lists dozens of versions. Only this many get a link, and the input field suggests the rest. */
const maxLinks = 4;

/** @param {string} version */
const bare = (version) => version.trim().replace(/^v/, "");

/** @param {View} view */
export function showChanges({ root, argument, signal, status }) {
  repeat(signal, async () => {
    const release = await api.release(signal);
    const known = knownVersions(release, status);
    const asked = decoded(argument) || known[0];
    const listed = known.find((version) => bare(version) === bare(asked));
    const [path, diff] = await Promise.all([
      asked && api.upgradePath(asked, signal),
      listed && release.kind === "full" && api.diff(listed, signal),
    ]);
    fill(root,
      card("The version you are on", picker(known, listed, asked),
        path && verdict(path),
        asked && !listed && hint(`The ISO has no image list for ${asked}. To compare images, run isotool diff with that version's ISO.`)),
      path && wholeWay(path, status),
      diff && listed && differences(diff, status, listed));
  });
}

/** verdict is about a single upgrade straight to the release. @param {UpgradePath} path */
function verdict({ eligible, complete, reason }) {
  if (eligible) return notice("good", h("b", {}, "Eligible: "), reason);
  return complete ? notice("plain", h("b", {}, "Not in one upgrade: "), reason) : notice("bad", h("b", {}, "Not eligible: "), reason);
}

/**
 * knownVersions are the versions that the server has an image list for: those in the ISO, newest
 * first, and then the older releases that it serves. The server has already sorted both lists.
 * @param {Release} release
 * @param {Status} status
 */
function knownVersions(release, status) {
  const shown = shownRelease(status);
  const older = status.releases.slice(status.releases.indexOf(shown) + 1)
    .filter(({ kind, architecture }) => kind === "full" && architecture === shown.architecture);
  return [...new Set([...release.upgradeFrom.toReversed(), ...older.map(({ version }) => version)])];
}

/** @param {string[]} known @param {string | undefined} listed @param {string | undefined} asked */
function picker(known, listed, asked) {
  const linked = known.slice(0, maxLinks);
  const other = h("input", {
    list: "versions", required: true, placeholder: "Another version", "aria-label": "Another version",
    value: !linked.some((version) => version === listed) && asked,
  });
  const form = h("form", {}, other, h("datalist", { id: "versions" }, known.map((value) => h("option", { value }))), h("button", {}, "Check"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = changesAddress(other.value.trim());
  });
  return h("div", { class: "toolbar" }, versionLinks(linked, listed), form);
}

/** @param {Diff} diff @param {Status} status @param {string} from */
function differences(diff, status, from) {
  const retagged = new Set(diff.retagged.map(({ repository }) => repository));
  const [added, removed] = [diff.added, diff.removed].map((names) => names.filter((name) => !retagged.has(repositoryOf(name))));
  const changed = new Map(diff.components.filter(({ from, to }) => from !== to).map((change) => [change.name, change]));
  const components = componentKeys([...changed.keys()]).flatMap((key) => changed.get(key) ?? []);
  return [
    h("div", { class: "figures" },
      figure("Added", String(added.length), "images of new repositories"),
      figure("Retagged", String(retagged.size), "repositories with another tag"),
      figure("Removed", String(removed.length), "images with no successor"),
      figure("Unchanged", String(diff.kept.length), "images in both releases")),
    diff.bytes && notice("plain", `${bytes(diff.bytes.added)} of layers are new, and ${bytes(diff.bytes.shared)} are in ${from} too.`),
    h("div", { class: "columns" },
      h("div", { class: "stack" },
        components.length > 0 && card("Components", table(components, "", [
          ["Component", "wide", ({ name }) => componentName(name)],
          ["From", "version dim", (change) => code(change.from)],
          ["To", "version", (change) => code(change.to)],
        ])),
        card("Added", names(added, imageLink)),
        card("Retagged", table(diff.retagged, "None.", [
          ["Repository", "wide", ({ repository }) => imageName(repository)],
          ["From", "version dim", (retag) => code(retag.from.join(" "))],
          ["To", "version", (retag) => code(retag.to.join(" "))],
        ])),
        card("Removed", names(removed, imageName))),
      h("div", { class: "stack" },
        card("Cleanup keeps", hint("Cleanup keeps the images below, which are on Harvester's retain list, and any that a node is using."), names(diff.retained, imageName)),
        card("Cleanup removes",
          h("div", {},
            command("After the upgrade; it only prints its plan until you add --yes", `${managerCommand(status, "cleanup")} --from ${quoted(from)}`),
            command("Or on one node", `isotool cleanup ${repoFlags(status)} --from ${quoted(from)}`)),
          names(diff.cleanup, imageName)))),
  ];
}

/** @param {string[]} list @param {(name: string) => Node} show */
const names = (list, show) => (list.length > 0 ? h("ul", { class: "names" }, list.map((name) => h("li", {}, show(name)))) : hint("None."));
