import { api, repeat } from "./api.js";
import { fill, h, styled } from "./dom.js";
import { bytes, count, duration, moment, percent, shortDigest, speed, sum } from "./format.js";
import { badge, card, code, figure, hint, meter, table } from "./widgets.js";

/** @import { Activity, Client, Miss, Transfer, View } from "./types.js" */

const pause = 1000;
/** The total speed is averaged over this many seconds, as the server does for each transfer. */
const speedSeconds = 5;

/** @param {View} view */
export function showActivity({ root, signal }) {
  // Each part is updated separately, so that text stays selected in a part that has not changed.
  const parts = Array.from({ length: 6 }, () => h("div"));
  fill(root, parts);
  repeat(signal, async () => {
    const [activity, misses] = await Promise.all([api.activity(signal), api.misses(signal)]);
    const unlisted = activity.running - activity.transfers.length;
    [
      summary(activity, misses.images),
      throughput(activity.throughput),
      card("Transfers", transfers(activity.transfers), unlisted > 0 && hint(`And ${count(unlisted, "more transfer")}.`)),
      card("Clients", clients(activity.clients)),
      card("Asked for and not found", missed(misses.images)),
      card("Recently ended", ended(activity.recent), meaningOfDone(activity.recent)),
    ].forEach((content, i) => fill(parts[i], content));
    return pause;
  });
}

/** @param {Activity} activity @param {Miss[]} misses */
function summary({ running, stalled, throughput, bytesSent, clients }, misses) {
  /** @param {number} n @param {string} tone */
  const alarm = (n, tone) => h("span", { class: n > 0 && tone }, String(n));
  return h("div", { class: "figures" },
    figure("Sending", speed(sum(throughput.slice(-speedSeconds), (sent) => sent) / speedSeconds), `${bytes(bytesSent)} since the start`),
    figure("Transfers", String(running), `to ${count(clients.filter((client) => client.running > 0).length, "client")}`),
    figure("Stalled", alarm(stalled, "bad"), "open, but not moving"),
    figure("Not found", alarm(misses.length, "warn"), "images that were asked for"));
}

/** @param {number[]} seconds */
function throughput(seconds) {
  const peak = Math.max(...seconds);
  const bars = seconds.map((sent) => styled(h("span"), { height: `${sent > 0 ? Math.max(2, (100 * sent) / peak) : 0}%` }));
  return card("Throughput",
    h("div", { class: "chart", role: "img", "aria-label": "Bytes sent each second" }, bars),
    h("div", { class: "axis hint" }, h("span", {}, `${duration(seconds.length)} ago`), h("span", {}, `peak ${speed(peak)}`), h("span", {}, "now")));
}

/** @param {Transfer} transfer */
const subject = ({ client, name, digest }) => [
  h("span", { class: "narrow dim" }, client),
  h("span", { class: "name" }, name, digest && h("span", { class: "dim", title: digest }, ` ${shortDigest(digest)}`)),
];

/** @param {Transfer[]} rows */
const transfers = (rows) => table(rows, "Nothing is being fetched.", [
  ["Client", "optional", (t) => code(t.client)],
  ["Fetching", "wide", (t) => [...subject(t), meter(t.bytesSent, t.size, t.state === "stalled" ? "bad" : "busy")]],
  ["Progress", "number optional fixed", (t) => `${percent(t.bytesSent, t.size)} of ${bytes(t.size)}`],
  ["Speed", "number fixed", pace],
]);

/** A transfer that has not moved for as long as speeds are averaged has no speed to show. @param {Transfer} transfer */
function pace({ state, idleSeconds, bytesPerSecond }) {
  if (state === "stalled") return badge("bad", `stalled ${duration(idleSeconds)}`);
  return idleSeconds >= speedSeconds ? badge("warn", `waiting ${duration(idleSeconds)}`) : speed(bytesPerSecond);
}

/** @param {Client} client */
function clientState({ running, stalled, bytesPerSecond }) {
  if (stalled > 0) return badge("bad", `${stalled} of ${running} stalled`);
  return running > 0 ? speed(bytesPerSecond) : badge("plain", "idle");
}

/** @param {Client[]} rows */
const clients = (rows) => table(rows, "No client has fetched a file or a layer yet.", [
  ["Client", "", (c) => code(c.address)],
  ["Program", "wide optional dim", (c) => c.userAgent],
  ["Done", "number optional", (c) => String(c.done)],
  ["Cut", "number optional", (c) => String(c.cut)],
  ["Last seen", "number optional", (c) => moment(c.lastSeen)],
  ["Sent", "number fixed", (c) => bytes(c.bytesSent)],
  ["Now", "number fixed", clientState],
]);

/** @param {Miss[]} rows */
const missed = (rows) => [
  table(rows, "Every image that was asked for is here.", [
    ["Image", "wide", (miss) => code(miss.name)],
    ["Requests", "number", (miss) => String(miss.requests)],
    ["Last client", "number optional fixed", (miss) => code(miss.lastClient)],
    ["Last asked", "number optional fixed", (miss) => moment(miss.lastAsked)],
  ]),
  rows.length > 0 && hint("To serve one, save it as an archive and add that with --extra."),
];

/** @param {Transfer[]} rows */
const ended = (rows) => table(rows, "Nothing yet.", [
  ["Client", "optional", (t) => code(t.client)],
  ["Fetched", "wide", subject],
  ["Started", "number optional", (t) => moment(t.started)],
  ["Sent", "number fixed", (t) => bytes(t.bytesSent)],
  ["Result", "number fixed", result],
]);

/** @param {Transfer} transfer */
function result({ state, acknowledged, bytesSent, size }) {
  if (state === "cut") return badge("warn", `cut at ${percent(bytesSent, size)}`);
  return acknowledged ? badge("good", "done") : badge("plain", "written");
}

/** @param {Transfer[]} rows */
const meaningOfDone = (rows) => [
  rows.some((t) => t.acknowledged) && hint("Done: the client's system has acknowledged every byte. Whether its program has read them, the server cannot see."),
  rows.some((t) => !t.acknowledged) && hint("Written: every byte was handed to the connection. This server cannot see whether they arrived."),
];
