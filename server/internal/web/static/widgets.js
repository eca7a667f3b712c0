import { h, styled } from "./dom.js";
import { percent } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "busy" | "warn" | "bad" | "plain"} Tone */

/** @param {string} title @param {Child[]} children */
export const card = (title, ...children) => h("section", { class: "card", "aria-label": title }, h("h2", {}, title), ...children);

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {Tone} tone @param {Child[]} children */
export const notice = (tone, ...children) => h("p", { class: `notice ${tone}` }, ...children);

/** @param {Child[]} children */
export const hint = (...children) => h("p", { class: "hint" }, ...children);

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** @param {string} label @param {Child} value @param {Child} [detail] */
export const figure = (label, value, detail) =>
  h("div", { class: "card figure" }, h("h2", {}, label), h("strong", {}, value), detail && hint(detail));

/** @param {number} done @param {number} total @param {Tone} tone */
export function meter(done, total, tone) {
  const share = percent(done, total);
  return h("span", { class: `meter ${tone}`, role: "img", "aria-label": share }, styled(h("span"), { width: share }));
}

/** @param {[string, Child][]} pairs */
export const facts = (pairs) => h("dl", {}, pairs.flatMap(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]));

/**
 * A column's style is a list of classes: "number" aligns right, "wide" takes the spare room,
 * and "optional" hides the column on a narrow screen.
 * @template Row
 * @typedef {[title: string, style: string, cell: (row: Row) => Child]} Column
 */

/** @template Row @param {Row[]} rows @param {string} whenEmpty @param {Column<Row>[]} columns */
export function table(rows, whenEmpty, columns) {
  if (rows.length === 0) return hint(whenEmpty);
  const body = h("tbody");
  for (const row of rows) body.append(h("tr", {}, columns.map(([, style, cell]) => h("td", { class: style }, cell(row)))));
  const head = columns.map(([title, style]) => h("th", { class: style, scope: "col" }, title));
  return h("table", {}, h("thead", {}, h("tr", {}, head)), body);
}

/** imageName shows an image name with its registry host and its tag dimmed. @param {string} name */
export function imageName(name) {
  const [, host = "", path = name, tag = ""] = /^([^/]*\/)(.*?)(:[^:/]*)?$/.exec(name) ?? [];
  return h("span", { class: "name" }, h("span", { class: "dim" }, host), path, h("span", { class: "tag" }, tag));
}

/** @param {string} name */
export const imageAddress = (name) => `#/images/${encodeURIComponent(name)}`;

/** @param {string} name */
export const imageLink = (name) => h("a", { href: imageAddress(name) }, imageName(name));

/** @param {string} version */
export const changesAddress = (version) => `#/changes/${encodeURIComponent(version)}`;

/** @param {string[]} versions @param {string} [chosen] */
export const versionLinks = (versions, chosen) =>
  versions.length > 0 && h("nav", { class: "choices", "aria-label": "Versions" },
    versions.map((version) => h("a", { href: changesAddress(version), "aria-current": String(version === chosen) }, version)));

/** @param {string} label @param {string} line */
export function command(label, line) {
  const text = code(line);
  const button = h("button", { type: "button", "aria-label": `Copy: ${label}` }, "Copy");
  button.addEventListener("click", async () => {
    button.textContent = (await copy(text)) ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
  return h("div", { class: "command" }, hint(label), h("div", {}, text, button));
}

/** @param {HTMLElement} element */
async function copy(element) {
  try {
    await navigator.clipboard.writeText(element.textContent ?? "");
    return true;
  } catch {
    // A page served over plain HTTP has no navigator.clipboard.
    getSelection()?.selectAllChildren(element);
    return document.execCommand("copy");
  }
}
