const units = ["B", "KiB", "MiB", "GiB", "TiB"];
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** @param {number} size */
export function bytes(size) {
  let unit = 0;
  for (; size >= 1000 && unit < units.length - 1; unit++) size /= 1024;
  return `${size.toFixed(unit > 0 && size < 99.95 ? 1 : 0)}\u00a0${units[unit]}`;
}

/** @param {number} bytesPerSecond */
export const speed = (bytesPerSecond) => `${bytes(bytesPerSecond)}/s`;

/** @param {number} done @param {number} total */
export const percent = (done, total) => `${total > 0 ? Math.floor((100 * done) / total) : 0}%`;

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} seconds */
export const duration = (seconds) => (seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min`);

/** @param {string} timestamp */
export const dateTime = (timestamp) => timestamp.slice(0, 16).replace("T", " ");

/** moment gives the local time, with the date unless it is today. @param {string} timestamp */
export function moment(timestamp) {
  const then = new Date(timestamp);
  return then.toDateString() === new Date().toDateString() ? clock.format(then) : then.toLocaleString();
}

/** @param {string} digest */
export const shortDigest = (digest) => digest.slice(digest.indexOf(":") + 1).slice(0, 12);

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {string} path the path of an archive */
export const archiveName = (path) => baseName(path).replace(/\.(tar(\.\w+)?|tgz|tzst)$/, "");

/** @param {string} name a full image name */
export const repositoryOf = (name) => name.replace(/:[^:/]*$/, "");

/** decoded undoes URL escapes, or returns the text as it is if they are not valid UTF-8. @param {string} text */
export function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @template Item @param {Item[]} items @param {(item: Item) => number} value */
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
