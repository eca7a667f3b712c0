// This module works out the server's address, for links to other releases and for commands to copy.

import { base } from "./api.js";
import { repositoryOf } from "./format.js";
import { command, hint } from "./widgets.js";

/** @import { Image, Status } from "./types.js" */

/** typed is the address that the user entered, for nodes that reach the server by another address than the browser does. */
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

/** quoted quotes a text so that a POSIX shell reads it as one word. @param {string} text */
export const quoted = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** repoURL returns the URL of a route of the shown release, quoted for a shell. @param {Status} status */
export const repoURL = (status, route = "") => quoted(serverRoot(status) + prefixOf(status) + route);

/** @param {Status} status */
export const loginFlags = (status) => (status.needsPassword ? " --username USER --password-file FILE" : "");

/** repoFlags are the flags that point isotool on a node at this server. @param {Status} status */
export const repoFlags = (status) => `--repo ${repoURL(status)}${loginFlags(status)}`;

/** managerCommand runs a verb of upgrade-manager on the shown release. @param {Status} status @param {string} verb */
export const managerCommand = (status, verb) => `upgrade-manager ${verb} ${repoURL(status)}${loginFlags(status)}`;

/** @param {Status} status @param {Image} image */
export function pullCommand(status, image) {
  const { protocol, host, pathname } = new URL(serverRoot(status));
  // At the root, a tag that exists in two architectures resolves to the first release's image.
  // Images of the other architecture are therefore pulled by digest.
  const ownsTags = shownRelease(status).architecture === status.releases[0].architecture;
  const reference = ownsTags ? image.name : `${repositoryOf(image.name)}@${image.manifest.digest}`;
  return [
    command("Pull it", `crane pull${protocol === "http:" ? " --insecure" : ""} ${quoted(`${host}/${reference}`)} image.tar`),
    pathname !== "/" && hint("Registry clients cannot follow a path prefix. Enter the server's own address in the Commands card of the Release tab."),
    status.needsPassword && hint(`Log in first: crane auth login ${host} -u USER --password-stdin`),
  ];
}
