// This module shows the whole way from an old version: the hops, their bytes and their known traps.

import { pageRoot } from "./address.js";
import { h } from "./dom.js";
import { bytes } from "./format.js";
import { badge, card, hint, notice } from "./widgets.js";

/** @import { Hop, Status, UpgradePath } from "./types.js" */

/** wholeWay shows nothing if the verdict above it says all. @param {UpgradePath} path @param {Status} status */
export function wholeWay(path, status) {
  if (path.hops.length === 0 && path.warnings.length === 0) return false;
  // The verdict above already covers a single upgrade that is available.
  const needsSummary = path.hops.length !== 1 || !path.complete;
  return card("The whole way",
    needsSummary && notice(path.complete ? "good" : "bad", `${path.summary}.`),
    path.warnings.map((warning) => notice("warn", `${warning}.`)),
    h("ol", { class: "hops" }, path.hops.map((hop) => h("li", {}, heading(hop, status), sizes(hop), traps(hop)))),
    path.hops.length > 0 && hint("These traps are a selection. Read each release's notes too."),
    path.unused.length > 0 && h("details", {}, h("summary", { class: "hint" }, "Releases that are not used"),
      h("ul", { class: "names hint" }, path.unused.map(({ source, reason }) => h("li", {}, `${source}: ${reason}.`)))));
}

/** @param {Hop} hop @param {Status} status */
function heading(hop, status) {
  const to = hop.available ? h("a", { href: `${pageRoot(status)}${hop.source}/` }, hop.to) : hop.to;
  return h("p", {}, h("b", {}, `${hop.from} to `, to), " ", !hop.available && badge("bad", "Missing"));
}

/** @param {Hop} hop */
function sizes({ archiveBytes, layers, bytesUnknown }) {
  return hint(
    !!archiveBytes && `${bytes(archiveBytes)} of image archives. `,
    layers ? `${bytes(layers.added)} of layers are new, ${bytes(layers.addedUnpacked)} unpacked.` : `The new layers are not known: ${bytesUnknown}.`);
}

/** @param {Hop} hop */
const traps = (hop) => hop.traps.map(({ message, reference }) =>
  notice("warn", `${message} `, h("a", { href: reference, rel: "noreferrer" }, "Source")));
