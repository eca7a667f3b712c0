// This module summarises the server's status.

import { count, percent, sum } from "./format.js";
import { badge } from "./widgets.js";

/** @import { ArchiveStatus, Status } from "./types.js" */

/** awaitsChecksum is true while the release is not served because its checksum has not matched. @param {Status} status */
export const awaitsChecksum = ({ checksum }) => !!checksum.expected && checksum.state !== "verified";

/** @param {Status} status @param {ArchiveStatus["state"]} state */
export const archivesIn = (status, state) => status.archives.filter((archive) => archive.state === state);

/** @param {Status} status */
export const indexed = ({ archives }) => percent(sum(archives, (a) => a.bytesDone), sum(archives, (a) => a.size));

/** @param {Status} status */
export function readiness(status) {
  const failed = archivesIn(status, "failed").length;
  if (status.releases.length === 0) return badge("bad", "No release");
  if (status.source.error) return badge("bad", "Source unreadable");
  if (status.checksum.state === "mismatch") return badge("bad", "Checksum mismatch");
  if (awaitsChecksum(status)) return badge("busy", "Checking the checksum");
  if (failed > 0) return badge("bad", `${count(failed, "archive")} failed`);
  if (status.archives.some((archive) => archive.damage)) return badge("bad", "Damaged layers");
  if (archivesIn(status, "indexing").length > 0) return badge("busy", "Indexing");
  return badge("good", archivesIn(status, "pending").length > 0 ? "Files ready" : "Ready");
}
