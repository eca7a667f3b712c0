import { api, repeat } from "./api.js";
import { commandsCard } from "./commands.js";
import { componentKeys, componentName } from "./components.js";
import { fill, h } from "./dom.js";
import { baseName, bytes, count, percent, sum } from "./format.js";
import { archivesIn, indexed } from "./readiness.js";
import { sourceTable } from "./sources.js";
import { badge, card, code, facts, figure, hint, meter, notice, table, versionLinks } from "./widgets.js";

/** @import { ArchiveStatus, Eligibility, Release, Status, View } from "./types.js" */

/** @param {View} view */
export function showRelease({ root, signal, status, onStatus }) {
  repeat(signal, async () => {
    const release = await api.release(signal);
    const verdicts = await Promise.all(release.upgradeFrom.map((version) => api.eligibility(version, signal)));
    const [figures, index, source, files] = [h("div", { class: "figures" }), card("Index"), card("Source"), card("ISOs and extras")];
    const components = componentKeys(Object.keys(release.release));
    fill(root,
      release.kind === "net-install" && notice("warn", "This is a net-install ISO. It lacks the release's images, so no cluster can upgrade from it."),
      figures,
      h("div", { class: "columns" },
        h("div", { class: "stack" }, index, commandsCard(status, release, signal)),
        h("div", { class: "stack" },
          upgradeCard(verdicts),
          card("Components", facts(components.map((key) => [componentName(key), code(release.release[key])]))),
          source,
          files)));
    onStatus((now) => {
      fill(figures, summary(now, release));
      fill(index, h("h2", {}, "Index"), archiveTable(now));
      fill(source, h("h2", {}, "Source"), sourceFacts(now, release));
      fill(files, sourceTable(now));
    });
  });
}

/** showChecksumWait is shown in place of a view until the checksum has matched. @param {View} view */
export function showChecksumWait({ root, onStatus }) {
  onStatus((status) => fill(root,
    checksumFigure(status),
    card("Index", archiveTable(status)),
    hint("Nothing of the release is served until the ISO has matched its SHA-512.")));
}

/** @param {Status} status @param {Release} release */
function summary(status, release) {
  const minimum = release.release.minUpgradableVersion;
  const images = new Set(release.archives.flatMap((archive) => archive.images)).size;
  const ready = archivesIn(status, "ready").length;
  return [
    figure("Upgrades from", release.kind === "net-install" ? "None" : minimum || "Any version", minimum && release.kind === "full" && "or later"),
    figure("Images", String(images), `${bytes(sum(release.archives, (a) => a.size))} in ${count(release.archives.length, "archive")}`),
    figure("Indexed", indexed(status), `${ready} of ${status.archives.length} ready, ${bytes(status.cache.bytes)} of cache`),
    checksumFigure(status),
  ];
}

/** @param {Status} status */
function checksumFigure({ checksum: { state, bytesDone, bytesTotal } }) {
  /** @type {Record<typeof state, [import("./dom.js").Child, import("./dom.js").Child]>} */
  const states = {
    unchecked: ["Not checked", "no --sha512 was given"],
    hashing: [`Hashing, ${percent(bytesDone, bytesTotal)}`, meter(bytesDone, bytesTotal, "busy")],
    computed: ["Not compared", "hashed, but no --sha512 was given"],
    verified: [h("span", { class: "good" }, "Verified"), "the SHA-512 matches"],
    mismatch: [h("span", { class: "bad" }, "Mismatch"), "download the ISO again"],
  };
  return figure("Checksum", ...states[state]);
}

/** @param {Status} status @param {Release} release */
function sourceFacts({ source, checksum }, release) {
  return facts([
    ["Location", code(source.name)],
    ["Architecture", code(release.architecture || "unknown")],
    ["SHA-512", checksum.actual ? code(checksum.actual) : "not hashed"],
  ]);
}

/** @type {Record<ArchiveStatus["state"], import("./widgets.js").Tone>} */
const tones = { pending: "plain", indexing: "busy", ready: "good", failed: "bad" };

/** @param {Status} status */
function archiveTable(status) {
  const waiting = archivesIn(status, "pending").length > 0 && archivesIn(status, "indexing").length === 0;
  return [
    table(status.archives, "This release has no image archives.", [
      ["Archive", "wide", (a) => [
        h("span", { class: "name", title: a.path }, baseName(a.path)),
        a.state === "indexing" && meter(a.bytesDone, a.size, "busy"),
        a.error && notice("bad", a.error),
      ]],
      ["Group", "optional dim", (a) => a.group],
      ["Size", "number", (a) => bytes(a.size)],
      ["State", "number", (a) => a.damage ? badge("bad", "damaged") : badge(tones[a.state], a.state === "indexing" ? `indexing ${percent(a.bytesDone, a.size)}` : a.state)],
    ]),
    !!status.cache.repairs && notice("warn", `Damage in the cache was repaired ${count(status.cache.repairs, "time")}; check its disk. ${status.cache.lastDamage}`),
    waiting && hint("Indexing starts at the first pull, or when you open Images. Files need no index."),
  ];
}

/** @param {Eligibility[]} verdicts */
function upgradeCard(verdicts) {
  const eligible = verdicts.filter((verdict) => verdict.eligible).map(({ from }) => from).reverse();
  const refused = verdicts.length - eligible.length;
  return card("May upgrade to this release",
    versionLinks(eligible),
    hint(
      verdicts.length === 0 && "The ISO lists no earlier versions. ",
      refused > 0 && `The ISO lists ${count(refused, "version")} that may not. `,
      h("a", { href: "#/changes" }, "Check yours")));
}
