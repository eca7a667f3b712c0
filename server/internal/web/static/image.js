// This module measures images, and shows one image's layers and the images that share them.

import { pullCommand } from "./address.js";
import { h } from "./dom.js";
import { baseName, bytes, count, shortDigest, sum } from "./format.js";
import { code, facts, hint, imageLink, meter, table } from "./widgets.js";

/** @import { Image, Status } from "./types.js" */

/**
 * @typedef {Image & {size: number, unshared: number}} Measured size is the bytes that a pull
 *   downloads, and unshared is the bytes of the layers that no other image has
 * @typedef {{images: Measured[], layers: Map<string, {size: number, users: Set<string>}>}} Catalog
 */

const maxSharers = 100;

/** measure computes each image's sizes. It identifies layers by diff ID, as a node does. @param {Image[]} images @returns {Catalog} */
export function measure(images) {
  /** @type {Catalog["layers"]} */
  const layers = new Map();
  for (const image of images) {
    for (const { diffID, blob } of image.layers) {
      if (!layers.get(diffID)?.users.add(image.name)) layers.set(diffID, { size: blob.size, users: new Set([image.name]) });
    }
  }
  const measured = images.map((image) => {
    const distinct = [...new Map(image.layers.map((layer) => [layer.diffID, layer])).values()];
    return {
      ...image,
      size: image.manifest.size + image.config.size + sum(image.layers, ({ blob }) => blob.size),
      unshared: sum(distinct, ({ diffID, blob }) => (layers.get(diffID)?.users.size === 1 ? blob.size : 0)),
    };
  });
  return { images: measured, layers };
}

/** @param {Measured} image @param {Catalog} catalog @param {Status} status */
export function imageDetail(image, catalog, status) {
  const largest = Math.max(...image.layers.map(({ blob }) => blob.size));
  return h("div", { class: "detail stack" },
    facts([
      ["Image ID", code(image.id)],
      ["Manifest", code(image.manifest.digest)],
      ["Platform", code(image.platform)],
      ["Archive", code(`${baseName(image.archive)} (${image.group})`)],
      ["Unpacked", bytes(sum(image.layers, (layer) => layer.unpackedSize))],
    ]),
    table(image.layers, "This image has no layers.", [
      ["Layer", "", ({ blob }) => h("code", { title: blob.digest }, shortDigest(blob.digest))],
      ["Size", "number", ({ blob }) => bytes(blob.size)],
      ["", "optional bar", ({ blob }) => meter(blob.size, largest, "plain")],
      ["Unpacked", "number optional", (layer) => bytes(layer.unpackedSize)],
      ["Shared with", "wide", ({ diffID }) => sharers([...(catalog.layers.get(diffID)?.users ?? [])].filter((name) => name !== image.name))],
    ]),
    h("div", {}, pullCommand(status, image)));
}

/** @param {string[]} names */
function sharers(names) {
  if (names.length === 0) return h("span", { class: "dim" }, "none");
  return h("details", {},
    h("summary", {}, count(names.length, "other image")),
    h("ul", { class: "names" }, names.slice(0, maxSharers).map((name) => h("li", {}, imageLink(name)))),
    names.length > maxSharers && hint("Search for the layer's digest to see them all."));
}
