import { api, repeat } from "./api.js";
import { fill, h } from "./dom.js";
import { bytes, dateTime, decoded } from "./format.js";
import { table } from "./widgets.js";

/** @import { Entry, View } from "./types.js" */

/** The server sends these as plain text, which a browser can show. */
const readable = /\.(yaml|txt|cfg)$/;

/** @param {View} view */
export function showFiles({ root, argument, signal }) {
  const segments = argument.split("/").filter((segment) => !["", ".", ".."].includes(decoded(segment)));
  const trail = ["ISO", ...segments.map(decoded)].map((name, depth) =>
    h("a", { href: `#/files/${segments.slice(0, depth).join("/")}`, "aria-current": String(depth === segments.length) }, name));
  const listing = h("div");
  fill(root, h("section", { class: "card", "aria-label": "Files" }, h("nav", { class: "trail", "aria-label": "Path" }, trail), listing));

  /** @param {Entry} entry */
  const pathOf = (entry) => [...segments, encodeURIComponent(entry.name)].join("/");
  repeat(signal, async () => {
    const { entries } = await api.files(segments.map(decoded).join("/"), signal);
    entries.sort((a, b) => Number(b.type === "directory") - Number(a.type === "directory"));
    fill(listing, table(entries, "This directory is empty.", [
      ["Name", "wide", (entry) => [entryLink(entry, pathOf(entry)), entry.target && h("span", { class: "dim" }, ` → ${entry.target}`)]],
      ["Modified, UTC", "number optional dim", (entry) => dateTime(entry.modified)],
      ["Size", "number", (entry) => entry.type === "file" && h("span", { title: `${entry.size} bytes` }, bytes(entry.size))],
      ["", "number", (entry) => entry.type === "file" &&
        h("a", { href: `harvester-iso/${pathOf(entry)}`, download: true, "aria-label": `Download ${entry.name}` }, "Download")],
    ]));
  });
}

/** @param {Entry} entry @param {string} path the entry's path, URL-escaped */
function entryLink({ name, type }, path) {
  if (type === "directory") return h("a", { class: "name folder", href: `#/files/${path}` }, `${name}/`);
  if (type === "file" && readable.test(name)) return h("a", { class: "name", href: `harvester-iso/${path}` }, name);
  return h("span", { class: "name" }, name);
}
