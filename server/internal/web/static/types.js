// These are the parts of the JSON API that the page reads. /api/v1/openapi.yaml describes them in full.

/**
 * @typedef {object} Status
 * @property {string} serverVersion
 * @property {boolean} filesReady
 * @property {{name: string, error?: string}} source
 * @property {{state: "unchecked" | "hashing" | "computed" | "verified" | "mismatch",
 *   expected?: string, actual?: string, bytesDone: number, bytesTotal: number}} checksum
 * @property {{bytes: number, repairs?: number, lastDamage?: string}} cache
 * @property {SourceFile[]} [sources]
 * @property {string[]} [unreadable]
 * @property {string[]} [warnings]
 * @property {ArchiveStatus[]} archives
 * @property {{version: string, architecture: string, kind: string, prefix: string, iso: string}[]} releases
 * @property {string} [externalURL]
 * @property {boolean} needsPassword
 */

/**
 * @typedef {{path: string, group: string, state: "pending" | "indexing" | "ready" | "failed",
 *   bytesDone: number, size: number, error?: string, damage?: string}} ArchiveStatus
 * @typedef {{path: string, kind: "release" | "extra", state: "served" | "copying" | "checking" | "incomplete" | "broken",
 *   reason?: string}} SourceFile
 * @typedef {{release: Record<string, string>, architecture: string, kind: string, upgradeFrom: string[],
 *   archives: {size: number, images: string[]}[]}} Release
 * @typedef {{from: string, eligible: boolean, reason: string}} Eligibility
 * @typedef {{os: string, architecture: string}} Program
 */

/**
 * @typedef {{from: string, to: string, available: boolean, source?: string, archiveBytes?: number,
 *   layers?: {added: number, addedUnpacked: number}, bytesUnknown?: string, traps: {message: string, reference: string}[]}} Hop
 * @typedef {Eligibility & {complete: boolean, summary: string, hops: Hop[], warnings: string[],
 *   unused: {source: string, reason: string}[]}} UpgradePath
 */

/**
 * @typedef {{mediaType: string, digest: string, size: number, artifactType?: string}} Descriptor
 * @typedef {{diffID: string, unpackedSize: number, blob: Descriptor}} Layer
 * @typedef {{name: string, id: string, platform: string, group: string, archive: string,
 *   manifest: Descriptor, config: Descriptor, layers: Layer[]}} Image
 * @typedef {{name: string, archive: string, pending: boolean, reason: string}} UnavailableImage
 * @typedef {{name: string, archive: string, manifest: Descriptor}} Artifact
 * @typedef {{complete: boolean, images: Image[], unavailable: UnavailableImage[], artifacts?: Artifact[]}} Images
 */

/**
 * @typedef {object} Diff
 * @property {{name: string, from: string, to: string}[]} components
 * @property {string[]} added
 * @property {string[]} removed
 * @property {string[]} kept
 * @property {string[]} cleanup
 * @property {string[]} retained
 * @property {{repository: string, from: string[], to: string[]}[]} retagged
 * @property {{added: number, shared: number}} [bytes]
 */

/**
 * @typedef {{client: string, name: string, digest?: string, state: "running" | "stalled" | "done" | "cut",
 *   size: number, bytesSent: number, acknowledged: boolean, bytesPerSecond: number, started: string, idleSeconds: number}} Transfer
 * @typedef {{address: string, userAgent: string, running: number, stalled: number, done: number, cut: number,
 *   bytesSent: number, bytesPerSecond: number, lastSeen: string}} Client
 * @typedef {{clients: Client[], transfers: Transfer[], running: number, stalled: number, recent: Transfer[],
 *   bytesSent: number, throughput: number[]}} Activity
 * @typedef {{name: string, requests: number, lastAsked: string, lastClient: string}} Miss
 */

/**
 * @typedef {{name: string, type: "file" | "directory" | "other", size: number,
 *   modified: string, target?: string}} Entry
 */

/**
 * View is the argument of each function that shows a view.
 * @typedef {object} View
 * @property {HTMLElement} root
 * @property {string} argument the rest of the address after "#/VIEW/", still escaped
 * @property {AbortSignal} signal is aborted when the user leaves the view
 * @property {Status} status the status when the view opened
 * @property {(listener: (status: Status) => void) => void} onStatus calls the listener at once, and again after each poll
 */

export {};
