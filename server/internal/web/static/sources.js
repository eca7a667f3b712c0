// This module shows the state of the ISOs and extras.

import { fill, h } from "./dom.js";
import { baseName } from "./format.js";
import { badge, code, hint, notice, table } from "./widgets.js";

/** @import { SourceFile, Status, View } from "./types.js" */

/** @type {Record<SourceFile["state"], import("./widgets.js").Tone>} */
const tones = { served: "good", copying: "busy", checking: "busy", incomplete: "warn", broken: "bad" };

/** sourceNotices has the faults of all releases and extras. @param {Status} status */
export function sourceNotices({ sources = [], unreadable = [], source }) {
  return [
    sources.filter(({ state }) => state !== "served").map(({ path, state, reason = "" }) =>
      notice(tones[state], badge(tones[state], state), " ", code(path), ": ", reason.replace(`${path}: `, ""))),
    unreadable.filter((text) => text !== source.error).map((text) => notice("bad", text)),
  ].flat();
}

/** sourceTable lists every file, and the warnings that sourceNotices does not have. @param {Status} status */
export function sourceTable({ sources = [], warnings = [], unreadable = [] }) {
  /** A file stays served when a fault is found in it. @param {string} path */
  const isFaulty = (path) => unreadable.some((text) => text.startsWith(`${path}: `) || text.startsWith(`${path} `));
  const others = warnings.filter((text) => !sources.some(({ path, reason }) => text === reason || text === `${path}: ${reason}`));
  return sources.length + others.length > 0 && [
    h("h2", {}, "ISOs and extras"),
    sources.length > 0 && table(sources, "", [
      ["File", "wide", ({ path }) => h("span", { class: "name", title: path }, baseName(path.replace(/\/+$/, "")))],
      ["Kind", "dim", ({ kind }) => kind],
      ["State", "number", ({ path, state }) => (state === "served" && isFaulty(path) ? badge("bad", "faulty") : badge(tones[state], state))],
    ]),
    ...others.map((text) => notice("warn", text)),
  ];
}

/** showNoRelease is shown in place of a view while the server has no ISO. @param {View} view */
export function showNoRelease({ root, onStatus }) {
  onStatus((status) => fill(root,
    hint("There is no release to serve. Put a whole ISO in the server's folder, and it is taken up within seconds."),
    h("section", { class: "card" }, sourceTable(status))));
}
