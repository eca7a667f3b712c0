// Where the server is, for links to its other releases and for commands to copy.

import { base } from "./api.js";
import { repositoryOf } from "./format.js";
import { command, hint } from "./widgets.js";

/** @import { Image, Status } from "./types.js" */

/** An address that the reader typed, because the nodes know the server by another. */
let typed = "";

/** @param {string} address */
export function useAddress(address) {
  typed = /^https?:\/\/./.test(address) && URL.canParse(address) ? address : "";
}

/** @param {Status} status */
const prefixOf = (status) => status.releases.find(({ prefix }) => base.pathname.endsWith(`${prefix}/`))?.prefix ?? "";

/** shownRelease is the release that this page is about. @param {Status} status */
export const shownRelease = (status) => status.releases.find(({ prefix }) => prefix === prefixOf(status)) ?? status.releases[0];

/** pageRoot is the server's root as the browser reaches it. @param {Status} status */
export const pageRoot = (status) => base.href.slice(0, -`${prefixOf(status)}/`.length);

/** serverRoot is the server's root as commands should name it. @param {Status} status */
export const serverRoot = (status) => (typed || status.externalURL || pageRoot(status)).replace(/\/+$/, "");

/** quoted keeps a text one word for a POSIX shell. @param {string} text */
export const quoted = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** repoURL gives a route of the shown release, ready for a shell. @param {Status} status */
export const repoURL = (status, route = "") => quoted(serverRoot(status) + prefixOf(status) + route);

/** @param {Status} status */
export const loginFlags = (status) => (status.needsPassword ? " --username USER --password-file FILE" : "");

/** repoFlags are those by which a node verb finds this server. @param {Status} status */
export const repoFlags = (status) => `--repo ${repoURL(status)}${loginFlags(status)}`;

/** @param {Status} status @param {Image} image */
export function pullCommand(status, image) {
  const { protocol, host, pathname } = new URL(serverRoot(status));
  // At the root, a tag that two architectures have means the first release's.
  const ownsTags = shownRelease(status).architecture === status.releases[0].architecture;
  const reference = ownsTags ? image.name : `${repositoryOf(image.name)}@${image.manifest.digest}`;
  return [
    command("Pull it", `crane pull${protocol === "http:" ? " --insecure" : ""} ${quoted(`${host}/${reference}`)} image.tar`),
    pathname !== "/" && hint("Registry clients cannot follow a path prefix. Give the server's own address under Release, Commands."),
    status.needsPassword && hint(`Log in first: crane auth login ${host} -u USER --password-stdin`),
  ];
}
