// This module polls the status, updates the page's header and footer, and opens the view that the URL names.

import { showActivity } from "./activity.js";
import { pageRoot, shownRelease } from "./address.js";
import { api, repeat } from "./api.js";
import { showChanges } from "./changes.js";
import { byId, fill, h } from "./dom.js";
import { showFiles } from "./files.js";
import { showImages } from "./images.js";
import { archivesIn, awaitsChecksum, readiness } from "./readiness.js";
import { showChecksumWait, showRelease } from "./release.js";
import { showNoRelease, sourceNotices } from "./sources.js";
import { notice } from "./widgets.js";

/** @import { Status, View } from "./types.js" */

const busyPause = 1000;
const quietPause = 4000;

/** @type {Map<string, (view: View) => void>} */
const views = new Map([
  ["release", showRelease],
  ["images", showImages],
  ["changes", showChanges],
  ["activity", showActivity],
  ["files", showFiles],
]);

/** @type {Status | undefined} */
let latest;
/** @type {((status: Status) => void)[]} */
let listeners = [];
let leaving = new AbortController();

/** placeholder returns what is shown in place of a view that has no release to show. @param {Status} status */
const placeholder = (status) => (status.releases.length === 0 ? showNoRelease : awaitsChecksum(status) && showChecksumWait);

/** subject differs whenever the views would show other content. @param {Status} status */
const subject = (status) =>
  JSON.stringify([awaitsChecksum(status), status.source.name, status.releases, status.archives.map(({ path, size }) => [path, size])]);

/** @param {Status} status */
function openView(status) {
  const [, asked = "", argument = ""] = /^#\/(\w+)\/?(.*)$/.exec(location.hash) ?? [];
  const name = views.has(asked) ? asked : "release";
  for (const tab of document.querySelectorAll("header > nav a")) {
    tab.setAttribute("aria-current", String(tab.getAttribute("href") === `#/${name}`));
  }
  leaving.abort();
  leaving = new AbortController();
  listeners = [];
  const [root, own] = [h("div", { class: `stack ${name}` }), listeners];
  const hadFocus = byId("view").contains(document.activeElement);
  byId("view").replaceChildren(root);
  if (hadFocus) byId("view").focus({ preventScroll: true });
  const show = (name !== "activity" && placeholder(status)) || views.get(name);
  show?.({
    root, argument, status, signal: leaving.signal,
    onStatus(listener) {
      own.push(listener);
      listener(latest ?? status);
    },
  });
}

/** @param {Status} status */
function showFrame(status) {
  const shown = shownRelease(status);
  const title = shown ? `Harvester ${shown.version}` : "No release";
  document.title = `${title} · upgrade-repo`;
  fill(byId("title"), `${title} `, shown && h("span", { class: "dim" }, shown.architecture));
  fill(byId("readiness"), readiness(status));
  fill(byId("program"), `upgrade-repo ${status.serverVersion}`);
  fill(byId("source"), shown && status.source.error && notice("bad", status.source.error), sourceNotices(status));
  const links = status.releases.map((release) =>
    h("a", { href: `${pageRoot(status)}${release.prefix}/`, "aria-current": String(release === shown) }, release.prefix.split("/").at(-1)),
  );
  fill(byId("releases"), links.length > 1 && h("nav", { class: "choices", "aria-label": "Releases" }, links));
}

addEventListener("hashchange", () => {
  scrollTo(0, 0);
  if (latest) openView(latest);
});

repeat(new AbortController().signal, async () => {
  const [before, status] = [latest, await api.status()];
  latest = status;
  showFrame(status);
  if (!before || subject(before) !== subject(status)) openView(status);
  else for (const listener of listeners) listener(status);
  const settled = archivesIn(status, "ready").length + archivesIn(status, "failed").length === status.archives.length;
  return settled && status.checksum.state !== "hashing" ? quietPause : busyPause;
});
