// This module lists what the registry holds besides images.

import { h } from "./dom.js";
import { baseName, shortDigest } from "./format.js";
import { card, hint, imageName, table } from "./widgets.js";

/** @import { Artifact } from "./types.js" */

const kinds = new Map([
  ["application/vnd.cncf.helm.config.v1+json", "Helm chart"],
  ["application/vnd.cncf.notary.signature", "Signature"],
  ["application/vnd.dev.cosign.artifact.sig.v1+json", "Signature"],
  ["application/spdx+json", "SBOM"],
  ["application/vnd.cyclonedx+json", "SBOM"],
]);

/** cosign 2 states the kind only in the tag. */
const cosignKinds = new Map([["sig", "Signature"], ["att", "Attestation"], ["sbom", "SBOM"]]);

/** kind is a word for the well-known types, and else the type itself. @param {Artifact} artifact */
function kind({ name, manifest: { artifactType, mediaType } }) {
  const [, suffix = ""] = /:sha256-[0-9a-f]{64}\.(\w+)$/.exec(name) ?? [];
  const type = artifactType ?? mediaType;
  return cosignKinds.get(suffix) ?? kinds.get(type) ?? type;
}

/** @param {Artifact[]} artifacts */
export const artifactsCard = (artifacts) => artifacts.length > 0 && card("Artifacts",
  hint("What the extras hold besides images. The registry serves each with its original digest, and no node preloads it."),
  table(artifacts, "", [
    ["Name", "wide", (artifact) => [imageName(artifact.name), h("span", { class: "narrow dim" }, kind(artifact))]],
    ["Kind", "optional", kind],
    ["Archive", "optional dim", ({ archive }) => h("span", { title: archive }, baseName(archive))],
    ["Manifest", "optional", ({ manifest }) => h("code", { title: manifest.digest }, shortDigest(manifest.digest))],
  ]));
