import { byId, fill } from "./dom.js";
import { notice } from "./widgets.js";

/** @import { Activity, Diff, Eligibility, Entry, Images, Miss, Program, Release, Status, UpgradePath } from "./types.js" */

const retryPause = 3000;

/** base is the page's URL without any user:password, because fetch refuses a URL with credentials. */
export const base = new URL(".", location.origin + location.pathname);

/** Refusal is a 4xx answer, which is not worth retrying. */
class Refusal extends Error {}

/** @param {string} route @param {AbortSignal} [signal] */
async function get(route, signal) {
  const response = await fetch(`${base}api/v1/${route}`, { signal, cache: "no-store" }).catch(() => {
    throw new Error("The server does not answer, so what is shown may be out of date.");
  });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  const Failure = response.status < 500 ? Refusal : Error;
  throw new Failure(`The server answered ${response.status}: ${body.error ?? response.statusText}.`);
}

export const api = {
  /** @type {() => Promise<Status>} */
  status: () => get("status"),
  /** @type {(signal?: AbortSignal) => Promise<Release>} */
  release: (signal) => get("release", signal),
  /** This request makes a lazy server start indexing. @type {(signal: AbortSignal) => Promise<Images>} */
  images: (signal) => get("images", signal),
  /** @type {(from: string, signal: AbortSignal) => Promise<Eligibility>} */
  eligibility: (from, signal) => get(`eligibility?from=${encodeURIComponent(from)}`, signal),
  /** @type {(from: string, signal: AbortSignal) => Promise<UpgradePath>} */
  upgradePath: (from, signal) => get(`upgrade-path?from=${encodeURIComponent(from)}`, signal),
  /** @type {(from: string, signal: AbortSignal) => Promise<Diff>} */
  diff: (from, signal) => get(`diff?from=${encodeURIComponent(from)}`, signal),
  /** @type {(signal: AbortSignal) => Promise<{programs: Program[]}>} */
  programs: (signal) => get("programs", signal),
  /** @type {(signal: AbortSignal) => Promise<Activity>} */
  activity: (signal) => get("activity", signal),
  /** @type {(signal: AbortSignal) => Promise<{images: Miss[]}>} */
  misses: (signal) => get("misses", signal),
  /** @type {(path: string, signal: AbortSignal) => Promise<{entries: Entry[]}>} */
  files: (path, signal) => get(`files?path=${encodeURIComponent(path)}`, signal),
};

/** @type {Map<symbol, string>} */
const failures = new Map();

/** report sets or clears the error of one polling loop. Equal errors are shown once. @param {symbol} loop @param {string} [message] */
function report(loop, message) {
  if (message) failures.set(loop, message);
  else failures.delete(loop);
  fill(byId("problems"), [...new Set(failures.values())].map((text) => notice("bad", text)));
}

/**
 * repeat runs step for as long as it returns a pause in milliseconds, and waits while the tab
 * is hidden. An error is shown until a later attempt succeeds.
 * @param {AbortSignal} signal
 * @param {() => Promise<number | void>} step
 */
export async function repeat(signal, step) {
  const self = Symbol();
  signal.addEventListener("abort", () => report(self));
  while (!signal.aborted) {
    let pause;
    try {
      pause = await step();
      report(self);
    } catch (error) {
      if (signal.aborted) return;
      const { message } = /** @type {Error} */ (error);
      pause = error instanceof Refusal ? 0 : retryPause;
      report(self, pause ? `${message} Trying again.` : message);
    }
    if (!pause) return;
    await new Promise((resume) => setTimeout(resume, pause));
    if (document.hidden) await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
  }
}
