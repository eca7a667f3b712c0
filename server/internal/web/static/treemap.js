// This module draws a treemap of the images. Area stands for bytes, and each layer counts once.

import { h, styled } from "./dom.js";
import { archiveName, baseName, bytes, count, repositoryOf, sum } from "./format.js";
import { hint, imageAddress } from "./widgets.js";

/** @import { Catalog, Measured } from "./image.js" */
/** @import { Status } from "./types.js" */

/**
 * @typedef {{label: string, size: number, image?: string}} Tile
 * @typedef {{label: string, size: number, color: string, tiles: Tile[]}} Region
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 */

const height = 240;
const colors = 6;
/** Images with less than this share of all bytes are drawn together. */
const smallestShare = 1 / 400;

/** @param {Status} status @param {string} path */
export function archiveColor(status, path) {
  return `var(--series-${status.archives.findIndex((archive) => archive.path === path) % colors})`;
}

/** @param {Catalog} catalog @param {Status} status @param {number} width in pixels */
export function treemap(catalog, status, width) {
  const layers = [...catalog.layers.values()];
  const total = sum(layers, (layer) => layer.size);
  if (total === 0) return hint("No layers yet.");
  const shared = layers.filter((layer) => layer.users.size > 1);
  const regions = [...Map.groupBy(catalog.images, (image) => image.archive)].map(([path, images]) =>
    region(archiveName(path), archiveColor(status, path), imageTiles(images, total * smallestShare)));
  regions.push(region("shared by several images", "var(--series-shared)", [
    { label: count(shared.length, "shared layer"), size: sum(shared, (layer) => layer.size) },
  ]));
  const placed = place(regions, { x: 0, y: 0, width, height });
  const tiles = placed.flatMap(([{ color, tiles }, box]) => place(tiles, box).map(([tile, at]) => drawTile(tile, color, at, width)));
  const legend = placed.map(([{ label, size, color }]) =>
    styled(h("li", { class: "archive" }, `${label} `, h("b", {}, bytes(size))), { "--color": color }));
  // The picture is hidden from screen readers, because the legend and the list give the same facts as text.
  return [styled(h("div", { class: "treemap", "aria-hidden": "true" }, tiles), { height: `${height}px` }), h("ul", { class: "legend" }, legend)];
}

/** @param {string} label @param {string} color @param {Tile[]} tiles @returns {Region} */
const region = (label, color, tiles) => ({ label, color, tiles, size: sum(tiles, (tile) => tile.size) });

/** @param {Measured[]} images @param {number} smallest @returns {Tile[]} */
function imageTiles(images, smallest) {
  const small = images.filter((image) => image.unshared < smallest);
  return [
    ...images.filter((image) => image.unshared >= smallest)
      .map(({ name, unshared }) => ({ label: baseName(repositoryOf(name)), size: unshared, image: name })),
    { label: count(small.length, "small image"), size: sum(small, (image) => image.unshared) },
  ];
}

/**
 * place gives each item a part of the box in proportion to its size. It splits the items into two
 * groups of about equal size and cuts the longer side, which keeps the parts nearly square.
 * @template {{size: number}} Item
 * @param {Item[]} all
 * @param {Box} box
 * @returns {[Item, Box][]}
 */
function place(all, box) {
  const items = all.filter((item) => item.size > 0).sort((a, b) => b.size - a.size);
  if (items.length <= 1) return items.map((item) => [item, box]);
  const total = sum(items, (item) => item.size);
  let [cut, first] = [1, items[0].size];
  while (first + items[cut].size / 2 < total / 2) first += items[cut++].size;
  const [start, length] = /** @type {["x" | "y", "width" | "height"]} */ (box.width >= box.height ? ["x", "width"] : ["y", "height"]);
  const taken = (box[length] * first) / total;
  return [
    ...place(items.slice(0, cut), { ...box, [length]: taken }),
    ...place(items.slice(cut), { ...box, [start]: box[start] + taken, [length]: box[length] - taken }),
  ];
}

/** @param {Tile} tile @param {string} color @param {Box} at @param {number} width */
function drawTile({ label, size, image }, color, at, width) {
  const roomy = at.width >= 60 && at.height >= 40;
  const link = h("a", { href: image && imageAddress(image), tabindex: -1, title: `${image ?? label}: ${bytes(size)}` },
    roomy && [h("b", { class: at.height >= 60 && "tall" }, label), h("span", {}, bytes(size))]);
  return styled(link, {
    "--color": color, left: `${(100 * at.x) / width}%`, width: `${(100 * at.width) / width}%`, top: `${at.y}px`, height: `${at.height}px`,
  });
}
