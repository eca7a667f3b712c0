import { api, repeat } from "./api.js";
import { artifactsCard } from "./artifacts.js";
import { fill, h, styled } from "./dom.js";
import { archiveName, bytes, count, decoded, sum } from "./format.js";
import { imageDetail, measure } from "./image.js";
import { indexed } from "./readiness.js";
import { archiveColor, treemap } from "./treemap.js";
import { card, hint, imageAddress, imageName, notice } from "./widgets.js";

/** @import { Measured } from "./image.js" */
/** @import { Artifact, Status, UnavailableImage, View } from "./types.js" */

/** @typedef {{title: string, style: string, direction: number, compare: (a: Measured, b: Measured) => number}} Order */

const rowsPerBlock = 25;
const byText = new Intl.Collator("en", { numeric: true }).compare;

/** These are the columns. direction is the sort order that the first click on a column gives. @type {Order[]} */
const orders = [
  { title: "Image", style: "", direction: 1, compare: (a, b) => byText(a.name, b.name) },
  { title: "Archive", style: "optional", direction: 1, compare: (a, b) => byText(a.archive, b.archive) },
  { title: "Layers", style: "number optional", direction: -1, compare: (a, b) => a.layers.length - b.layers.length },
  { title: "Unshared", style: "number optional", direction: -1, compare: (a, b) => a.unshared - b.unshared },
  { title: "Size", style: "number", direction: -1, compare: (a, b) => a.size - b.size },
];

/** @param {View} view */
export function showImages({ root, argument, signal, status, onStatus }) {
  const [progress, faults, picture] = [h("div"), h("div", { class: "stack" }), h("div")];
  const list = imageList(status, decoded(argument));
  fill(root, progress, faults, card("Where the bytes go", picture), list.elements);

  // The list is large, so it is fetched again only when an archive has changed its state.
  let [states, complete] = ["unknown", true];
  let fetching = new AbortController();
  signal.addEventListener("abort", () => fetching.abort());
  let current = status;
  const showProgress = () => fill(progress, !complete && notice("busy", `Indexing, ${indexed(current)} done. More images appear as their archives become ready.`));
  onStatus((now) => {
    current = now;
    showProgress();
    const nowStates = now.archives.map(({ state }) => (state === "indexing" ? "pending" : state)).join();
    if (nowStates === states) return;
    states = nowStates;
    fetching.abort();
    const { signal: wanted } = (fetching = new AbortController());
    repeat(wanted, async () => {
      const answer = await api.images(wanted);
      const catalog = measure(answer.images);
      complete = answer.complete;
      showProgress();
      fill(faults, faultNotices(answer.unavailable));
      fill(picture, treemap(catalog, now, picture.clientWidth));
      list.show(catalog, answer.artifacts ?? []);
    });
  });
}

/** @param {UnavailableImage[]} unavailable */
function faultNotices(unavailable) {
  const byReason = Map.groupBy(unavailable.filter(({ pending }) => !pending), ({ reason }) => reason);
  return [...byReason].map(([reason, images]) =>
    h("details", { class: "notice bad" },
      h("summary", {}, h("b", {}, `${count(images.length, "image")} cannot be served: `), reason),
      h("ul", { class: "names" }, images.map(({ name }) => h("li", {}, imageName(name))))));
}

/** imageList is the search box, the sortable rows, and the artifacts below them. @param {Status} status @param {string} query */
function imageList(status, query) {
  let catalog = measure([]);
  /** @type {Artifact[]} */
  let artifacts = [];
  let [order, direction] = [orders[0], 1];
  /** @type {Map<string, HTMLDetailsElement>} */
  const rows = new Map();
  const search = h("input", { type: "search", value: query, placeholder: "Search by name, archive or digest", "aria-label": "Search images" });
  const [total, body, below] = [hint(), h("div", { class: "rows" }), h("div")];
  total.role = "status";
  const buttons = orders.map((own) => {
    const button = h("button", { type: "button", class: own.style }, own.title);
    button.addEventListener("click", () => {
      [order, direction] = [own, own === order ? -direction : own.direction];
      render();
    });
    return button;
  });
  search.addEventListener("input", () => {
    history.replaceState(null, "", imageAddress(search.value));
    render();
  });

  function render() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = catalog.images.filter((image) => words.every((word) => matches(image, word)));
    found.sort((a, b) => direction * order.compare(a, b));
    buttons.forEach((button, i) => {
      const sorted = orders[i] === order ? (direction > 0 ? "ascending" : "descending") : "";
      button.dataset.sorted = sorted;
      button.ariaLabel = `Sort by ${orders[i].title}${sorted && `, now ${sorted}`}`;
    });
    const all = count(catalog.images.length, "image");
    const foundArtifacts = artifacts.filter((artifact) => words.every((word) => matches(artifact, word)));
    fill(total,
      words.length > 0 ? `${found.length} of ${all}` : `${all}, ${bytes(sum([...catalog.layers.values()], (l) => l.size))} of layers`,
      foundArtifacts.length > 0 && `; ${count(foundArtifacts.length, "artifact")} below`);
    fill(below, artifactsCard(foundArtifacts));
    body.replaceChildren(...inBlocks(found.map((image) => rows.get(image.name))));
  }

  return {
    elements: [
      h("section", { class: "card", "aria-label": "Images" },
        h("div", { class: "toolbar" }, search, total), h("div", { class: "row heading" }, buttons), body),
      below,
    ],
    /** @param {typeof catalog} next @param {Artifact[]} nextArtifacts */
    show(next, nextArtifacts) {
      [catalog, artifacts] = [next, nextArtifacts];
      for (const image of catalog.images) {
        const row = imageRow(image, status, () => imageDetail(image, next, status));
        row.open = rows.get(image.name)?.open ?? image.name === query;
        rows.set(image.name, row);
      }
      render();
    },
  };
}

/** inBlocks groups the rows, so that the browser can skip the layout of a whole group that is off screen. @param {(Node | undefined)[]} rows */
function inBlocks(rows) {
  return Array.from({ length: Math.ceil(rows.length / rowsPerBlock) }, (_, i) => {
    const own = rows.slice(i * rowsPerBlock, (i + 1) * rowsPerBlock);
    return styled(h("div", {}, own), { "--rows": String(own.length) });
  });
}

/** A word matches a digest only at its start, since short words would otherwise match every image. @param {Measured | Artifact} item @param {string} word */
function matches(item, word) {
  if (item.name.toLowerCase().includes(word) || archiveName(item.archive).toLowerCase() === word) return true;
  const prefix = `sha256:${word.replace(/^sha256:/, "")}`;
  const parts = () => ("layers" in item ? [item.id, ...item.layers.flatMap((layer) => [layer.diffID, layer.blob.digest])] : []);
  return word.length >= 8 && [item.manifest.digest, ...parts()].some((digest) => digest.startsWith(prefix));
}

/** @param {Measured} image @param {Status} status @param {() => Node} detail is called when the row is first opened */
function imageRow(image, status, detail) {
  const row = h("details", {},
    h("summary", { class: "row" },
      imageName(image.name),
      styled(h("span", { class: "optional archive" }, archiveName(image.archive)), { "--color": archiveColor(status, image.archive) }),
      h("span", { class: "number optional" }, String(image.layers.length)),
      h("span", { class: "number optional" }, bytes(image.unshared)),
      h("span", { class: "number" }, bytes(image.size))));
  row.addEventListener("toggle", () => row.append(detail()), { once: true });
  return row;
}
