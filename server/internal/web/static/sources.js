// This module shows the ISOs and extras that are not served as they should be.

import { fill } from "./dom.js";
import { badge, code, hint, notice } from "./widgets.js";

/** @import { SourceFile, Status, View } from "./types.js" */

/** @type {Record<SourceFile["state"], import("./widgets.js").Tone>} */
const tones = { served: "good", copying: "busy", checking: "busy", incomplete: "warn", broken: "bad" };

/** sourceNotices also has the faults of the other releases, which this one's archives do not show. @param {Status} status */
export function sourceNotices({ sources = [], unreadable = [], source, archives }) {
  const shownElsewhere = [source.error, ...archives.map((archive) => archive.damage)];
  return [
    sources.filter(({ state }) => state !== "served").map(({ path, state, reason = "" }) =>
      notice(tones[state], badge(tones[state], state), " ", code(path), " ", reason.replace(`${path}: `, ""))),
    unreadable.filter((text) => !shownElsewhere.includes(text)).map((text) => notice("bad", text)),
  ].flat();
}

/** showNoRelease is shown in place of a view while the server has no ISO. @param {View} view */
export function showNoRelease({ root }) {
  fill(root, hint("There is no release to serve. Put a whole ISO in the server's folder, and it is taken up within seconds."));
}
