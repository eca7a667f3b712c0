openapi: 3.0.3
info:
  title: Upgrade repo API
  version: "1"
  description: |
    Facts about the Harvester release that `isotool serve` serves. Image names are in full
    form, such as `docker.io/rancher/shell:v0.5.0`, and sizes are in bytes. New fields may
    be added. Every GET also answers HEAD.
  license: {name: Apache-2.0}
servers:
  - {url: /, description: The newest release}
  - url: /releases/{release}
    description: One of several releases. Status.releases lists their prefixes
    variables:
      release: {default: v1.8.0}
security:
  - {}
  - htpasswd: []

paths:
  /api/v1/openapi.yaml:
    get:
      summary: This document
      responses:
        "200":
          description: The OpenAPI description
          content:
            application/yaml: {schema: {type: object}}
  /api/v1/release:
    get:
      summary: The release, from its metadata alone
      responses:
        "200":
          description: The release
          content:
            application/json: {schema: {$ref: "#/components/schemas/Release"}}
        "503": {$ref: "#/components/responses/NotReady"}
  /api/v1/images:
    get:
      summary: The images indexed so far
      description: Answers at once, and makes a lazy server start indexing.
      responses:
        "200":
          description: The catalog
          content:
            application/json: {schema: {$ref: "#/components/schemas/Images"}}
        "503": {$ref: "#/components/responses/NotReady"}
  /api/v1/status:
    get:
      summary: The state of the source, the checksum and the indexes
      responses:
        "200":
          description: The status
          content:
            application/json: {schema: {$ref: "#/components/schemas/Status"}}
  /api/v1/misses:
    get:
      summary: The images that were asked for and not found
      responses:
        "200":
          description: The most recent first
          content:
            application/json: {schema: {$ref: "#/components/schemas/Misses"}}
  /api/v1/activity:
    get:
      summary: Who fetches files, ISOs and blobs from the whole server
      responses:
        "200":
          description: The record, sampled once a second
          content:
            application/json: {schema: {$ref: "#/components/schemas/Activity"}}
  /api/v1/programs:
    get:
      summary: The builds of isotool that nodes can download
      description: The first request waits while the files are hashed.
      responses:
        "200":
          description: At most one for each architecture
          content:
            application/json: {schema: {$ref: "#/components/schemas/Programs"}}
        "500": {$ref: "#/components/responses/ProgramUnreadable"}
  /api/v1/files:
    get:
      summary: A directory of the ISO
      description: The files themselves are under /harvester-iso/.
      parameters:
        - {name: path, in: query, schema: {type: string}, description: "A path from the root of the ISO. The default is the root"}
      responses:
        "200":
          description: The entries, by name
          content:
            application/json: {schema: {$ref: "#/components/schemas/Directory"}}
        "403": {$ref: "#/components/responses/NoDirectory"}
        "404": {$ref: "#/components/responses/NoDirectory"}
        "503": {$ref: "#/components/responses/NotReady"}
  /api/v1/eligibility:
    get:
      summary: Whether a version may upgrade to this release
      description: Does not start indexing. The status is 200 whether or not the upgrade is allowed.
      parameters:
        - {name: from, in: query, required: true, schema: {type: string}, description: The cluster's version}
        - {name: arch, in: query, schema: {type: string}, description: "The cluster's architecture, amd64 or arm64"}
      responses:
        "200":
          description: The verdict
          content:
            application/json: {schema: {$ref: "#/components/schemas/Eligibility"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "503": {$ref: "#/components/responses/NotReady"}
  /api/v1/upgrade-path:
    get:
      summary: The whole way from an old version to this release
      description: Uses the older releases that are served too. Does not start indexing. The status is 200 whether or not there is a way.
      parameters:
        - {name: from, in: query, required: true, schema: {type: string}, description: The cluster's version}
        - {name: arch, in: query, schema: {type: string}, description: "The cluster's architecture. The default is this release's"}
      responses:
        "200":
          description: The way
          content:
            application/json: {schema: {$ref: "#/components/schemas/UpgradePath"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "503": {$ref: "#/components/responses/NotReady"}
  /api/v1/diff:
    get:
      summary: What changes from an earlier version
      description: Does not start indexing. Components and bytes are given only if the earlier release is served too.
      parameters: [{$ref: "#/components/parameters/From"}]
      responses:
        "200":
          description: The difference
          content:
            application/json: {schema: {$ref: "#/components/schemas/Diff"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotListed"}
        "409": {$ref: "#/components/responses/Unusable"}
        "500": {$ref: "#/components/responses/Unreadable"}
        "503": {$ref: "#/components/responses/NotReady"}
  /api/v1/cleanup:
    get:
      summary: The images that nodes may remove after the upgrade
      description: Does not start indexing. `isotool cleanup --plan` reads the saved answer.
      parameters: [{$ref: "#/components/parameters/From"}]
      responses:
        "200":
          description: The cleanup list
          content:
            application/json: {schema: {$ref: "#/components/schemas/Cleanup"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotListed"}
        "409": {$ref: "#/components/responses/Unusable"}
        "500": {$ref: "#/components/responses/Unreadable"}
        "503": {$ref: "#/components/responses/NotReady"}
  /api/v1/preload-plan:
    post:
      summary: What a node would have to fetch
      description: Changes nothing. Waits up to 20 s for the index.
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/PreloadRequest"}}
      responses:
        "200":
          description: The plan
          content:
            application/json: {schema: {$ref: "#/components/schemas/PreloadPlan"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Unusable"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/NotReady"}

components:
  securitySchemes:
    htpasswd: {type: http, scheme: basic, description: Only with --htpasswd; without credentials every route here answers 401}
  parameters:
    From:
      name: from
      in: query
      required: true
      schema: {type: string}
      description: A version in Release.upgradeFrom, a release that is served too, or `all-previous` for every older one listed
  responses:
    BadRequest:
      description: A parameter is missing or the body is malformed
      content: &error
        application/json: {schema: {$ref: "#/components/schemas/Error"}}
    NotListed: {description: The ISO has no image list for that version, content: *error}
    Unusable: {description: "The ISO is a net-install one or is damaged, or the version to clean up is the newer one", content: *error}
    NoDirectory: {description: The path leads to no directory that the server may read, content: *error}
    TooLarge: {description: The body is over 4 MiB, content: *error}
    Unreadable: {description: The earlier version's list cannot be read, content: *error}
    ProgramUnreadable: {description: A program's file cannot be read or has been overwritten, content: *error}
    NotReady:
      description: The checksum or the index is not ready yet
      headers:
        Retry-After: {required: true, schema: {type: integer}}
      content: *error
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string, description: The cause and the next step}
    Names: {type: array, items: {type: string}}
    Bytes: {type: integer, format: int64, minimum: 0}
    Digest: {type: string, pattern: "^[a-z0-9]+:[0-9a-f]+$"}
    Kind: {type: string, enum: [full, net-install]}
    Descriptor:
      type: object
      description: An OCI content descriptor
      required: [mediaType, digest, size]
      additionalProperties: true
      properties:
        mediaType: {type: string}
        digest: {$ref: "#/components/schemas/Digest"}
        size: {$ref: "#/components/schemas/Bytes"}
        artifactType: {type: string, description: "On the manifest of an artifact that states its type"}
    Release:
      type: object
      required: [release, architecture, kind, upgradeFrom, archives]
      properties:
        release: {type: object, additionalProperties: {type: string}, description: "The release file, nested keys joined with dots"}
        architecture: {type: string, description: Empty if the ISO does not state it}
        kind: {$ref: "#/components/schemas/Kind"}
        upgradeFrom: {type: array, items: {type: string}, description: "The versions whose image lists the ISO carries, oldest first"}
        archives:
          type: array
          items:
            type: object
            required: [group, path, list, size, images]
            properties:
              group: {type: string, description: "common, rke2 or agent"}
              path: {type: string}
              list: {type: string}
              size: {$ref: "#/components/schemas/Bytes"}
              images: {$ref: "#/components/schemas/Names"}
    Images:
      type: object
      required: [complete, images, unavailable]
      properties:
        complete: {type: boolean, description: No archive is still to be indexed}
        images: {type: array, items: {$ref: "#/components/schemas/Image"}}
        unavailable:
          type: array
          items:
            type: object
            required: [name, group, archive, pending, reason]
            properties:
              name: {type: string}
              group: {type: string}
              archive: {type: string}
              pending: {type: boolean, description: "True while the archive is not yet indexed, and false if the image cannot be served"}
              reason: {type: string}
        artifacts:
          type: array
          description: Charts, signatures and whatever else the extras hold besides images
          items:
            type: object
            required: [name, archive, manifest]
            properties:
              name: {type: string}
              archive: {type: string}
              manifest: {$ref: "#/components/schemas/Descriptor"}
    Image:
      type: object
      required: [name, id, platform, group, archive, manifest, originalManifest, config, layers]
      properties:
        name: {type: string}
        id: {$ref: "#/components/schemas/Digest"}
        platform: {type: string}
        group: {type: string, description: "The archive's group, or extra for an image from the extras"}
        archive: {type: string}
        manifest: {$ref: "#/components/schemas/Descriptor"}
        originalManifest: {$ref: "#/components/schemas/Descriptor"}
        config: {$ref: "#/components/schemas/Descriptor"}
        layers:
          type: array
          items:
            type: object
            description: blob is the layer that manifest names, and original is the one that originalManifest names
            required: [diffID, unpackedSize, blob, original]
            properties:
              diffID: {$ref: "#/components/schemas/Digest"}
              unpackedSize: {$ref: "#/components/schemas/Bytes"}
              blob: {$ref: "#/components/schemas/Descriptor"}
              original: {$ref: "#/components/schemas/Descriptor"}
    Status:
      type: object
      required: [serverVersion, filesReady, registryReady, source, checksum, cache, archives, releases, needsPassword]
      properties:
        serverVersion: {type: string}
        filesReady: {type: boolean}
        registryReady: {type: boolean}
        externalURL: {type: string, description: The value of --external-url}
        needsPassword: {type: boolean}
        unreadable: {type: array, items: {type: string}, description: The sources and extras of the registry that can no longer be read or are damaged}
        warnings: {type: array, items: {type: string}, description: "Files that are not served, and images among the extras that are of no use to the nodes"}
        sources:
          type: array
          description: Every ISO and extra, served or not
          items:
            type: object
            required: [path, kind, state]
            properties:
              path: {type: string}
              kind: {type: string, enum: [release, extra]}
              state: {type: string, enum: [served, copying, checking, incomplete, broken]}
              reason: {type: string}
        source:
          type: object
          required: [name]
          properties:
            name: {type: string}
            error: {type: string}
        checksum:
          type: object
          required: [state, bytesDone, bytesTotal]
          properties:
            state: {type: string, enum: [unchecked, hashing, computed, verified, mismatch]}
            expected: {type: string}
            actual: {type: string}
            bytesDone: {$ref: "#/components/schemas/Bytes"}
            bytesTotal: {$ref: "#/components/schemas/Bytes"}
        cache:
          type: object
          required: [dir, bytes]
          properties:
            dir: {type: string}
            repairs: {type: integer, description: The indexes that were found damaged and built again since the start}
            lastDamage: {type: string}
            bytes: {$ref: "#/components/schemas/Bytes"}
        archives:
          type: array
          items:
            type: object
            required: [path, group, state, bytesDone, size, cacheBytes]
            properties:
              path: {type: string}
              group: {type: string}
              state: {type: string, enum: [pending, indexing, ready, failed]}
              bytesDone: {$ref: "#/components/schemas/Bytes"}
              size: {$ref: "#/components/schemas/Bytes"}
              cacheBytes: {$ref: "#/components/schemas/Bytes"}
              damage: {type: string, description: Set while a layer's bytes in the archive differ from those that were indexed}
              error: {type: string}
        releases:
          type: array
          description: Newest first, and the first is served at the root. An ISO that was added comes last until all its images are there.
          items:
            type: object
            required: [version, architecture, kind, prefix, iso]
            properties:
              version: {type: string}
              architecture: {type: string}
              kind: {$ref: "#/components/schemas/Kind"}
              prefix: {type: string}
              iso: {type: string, description: "The file name under /iso/, or empty for a directory"}
    Misses:
      type: object
      required: [images]
      properties:
        images:
          type: array
          items:
            type: object
            required: [name, requests, lastAsked, lastClient]
            properties:
              name: {type: string}
              requests: {type: integer}
              lastAsked: {type: string, format: date-time}
              lastClient: {type: string}
    Activity:
      type: object
      description: running includes the stalled transfers. Both counts include those that do not fit in the transfers list.
      required: [clients, transfers, running, stalled, recent, bytesSent, throughput]
      properties:
        clients:
          type: array
          items:
            type: object
            required: [address, userAgent, running, stalled, done, cut, bytesSent, bytesPerSecond, lastSeen]
            properties:
              address: {type: string}
              userAgent: {type: string}
              running: {type: integer}
              stalled: {type: integer}
              done: {type: integer}
              cut: {type: integer}
              bytesSent: {$ref: "#/components/schemas/Bytes"}
              bytesPerSecond: {$ref: "#/components/schemas/Bytes"}
              lastSeen: {type: string, format: date-time}
        transfers: {type: array, items: {$ref: "#/components/schemas/Transfer"}, description: "Under way: the stalled first, then the oldest"}
        running: {type: integer}
        stalled: {type: integer}
        recent: {type: array, items: {$ref: "#/components/schemas/Transfer"}, description: "Ended, newest first"}
        bytesSent: {$ref: "#/components/schemas/Bytes"}
        throughput: {type: array, items: {$ref: "#/components/schemas/Bytes"}, description: "The bytes sent in each recent second, oldest first"}
    Transfer:
      type: object
      required: [client, name, state, size, bytesSent, acknowledged, bytesPerSecond, started, idleSeconds]
      properties:
        client: {type: string}
        name: {type: string, description: "A file's path, an ISO's name or a blob's repository"}
        digest: {$ref: "#/components/schemas/Digest"}
        state:
          type: string
          enum: [running, stalled, done, cut]
          description: >-
            running: bytes are moving, however slowly. stalled: none has moved for a while. done: the last
            byte has been sent. cut: it failed, because the connection or the answer ended before that.
        size: {$ref: "#/components/schemas/Bytes"}
        bytesSent: {$ref: "#/components/schemas/Bytes"}
        acknowledged:
          type: boolean
          description: >-
            True if a byte counts as sent once the client's system has acknowledged it. False if the server
            cannot see that, as outside Linux, and counts the bytes that it has written.
        bytesPerSecond: {$ref: "#/components/schemas/Bytes"}
        started: {type: string, format: date-time}
        idleSeconds: {type: integer}
    Programs:
      type: object
      required: [programs]
      properties:
        programs:
          type: array
          items:
            type: object
            required: [os, architecture, version, path, size, digest, dynamic]
            properties:
              os: {type: string}
              architecture: {type: string}
              version: {type: string, description: Empty if the file does not record it}
              path: {type: string, description: "To be added to the server's URL, with or without /releases/VERSION"}
              size: {$ref: "#/components/schemas/Bytes"}
              digest: {$ref: "#/components/schemas/Digest"}
              dynamic: {type: boolean, description: "It is linked dynamically, and so may not run on a node"}
    Directory:
      type: object
      required: [entries]
      properties:
        entries:
          type: array
          items:
            type: object
            required: [name, type, size, modified]
            properties:
              name: {type: string}
              type: {type: string, enum: [file, directory, other], description: "For a symbolic link, the type of its target"}
              size: {$ref: "#/components/schemas/Bytes"}
              modified: {type: string, format: date-time}
              target: {type: string, description: The target of a symbolic link}
    Eligibility:
      type: object
      required: [from, to, minUpgradableVersion, eligible, rule, reason, kind, architecture]
      properties:
        from: {type: string}
        to: {type: string}
        minUpgradableVersion: {type: string}
        eligible: {type: boolean}
        rule:
          type: string
          enum: [net-install, architecture, invalid-version, dev-target, dev-current, same-version, downgrade,
            incomparable-minimum, below-minimum, prerelease-cross-version, upgrade]
        reason: {type: string}
        kind: {$ref: "#/components/schemas/Kind"}
        architecture: {type: string}
    UpgradePath:
      type: object
      description: The keys from "from" to "architecture" are an Eligibility, for a single upgrade straight to this release.
      required: [from, to, minUpgradableVersion, eligible, rule, reason, kind, architecture,
        path, pathArchitecture, complete, summary, hops, warnings, unused, unreadable]
      properties:
        from: {type: string}
        to: {type: string}
        minUpgradableVersion: {type: string}
        eligible: {type: boolean}
        rule: {type: string}
        reason: {type: string}
        kind: {$ref: "#/components/schemas/Kind"}
        architecture: {type: string}
        path: {type: array, items: {type: string}, description: "The versions to install, in order, including those that are not available"}
        pathArchitecture: {type: string}
        complete: {type: boolean, description: "The cluster is up to date, or every hop is available"}
        summary: {type: string}
        hops: {type: array, items: {$ref: "#/components/schemas/Hop"}}
        warnings: {type: array, items: {type: string}, description: What was left out that could have given another way}
        unused: {type: array, items: {$ref: "#/components/schemas/LeftOut"}}
        unreadable: {type: array, items: {$ref: "#/components/schemas/LeftOut"}, description: "Only `isotool check` on a folder has any"}
    Hop:
      type: object
      description: Sizes that are not known are left out, and bytesUnknown says why.
      required: [from, to, available, traps]
      properties:
        from: {type: string}
        to: {type: string}
        available: {type: boolean}
        source: {type: string, description: "The release's prefix, if it is available"}
        advice: {type: string, description: "What to get, if it is not"}
        archiveBytes: {$ref: "#/components/schemas/Bytes"}
        layers: {$ref: "#/components/schemas/DiffBytes"}
        bytesUnknown: {type: string}
        traps:
          type: array
          description: A selection of the known problems
          items:
            type: object
            required: [id, message, reference]
            properties:
              id: {type: string}
              message: {type: string}
              reference: {type: string, description: The URL of Harvester's own account}
    LeftOut:
      type: object
      required: [source, reason]
      properties:
        source: {type: string}
        reason: {type: string}
    Diff:
      type: object
      description: cleanup lists the images in removed that are not in retained. bytes sums compressed layers, matched by diff ID.
      required: [from, to, components, added, removed, kept, cleanup, retained, retagged]
      properties:
        from: {type: string}
        to: {type: string}
        components:
          type: array
          items:
            type: object
            required: [name, from, to]
            properties:
              name: {type: string}
              from: {type: string}
              to: {type: string}
        added: {$ref: "#/components/schemas/Names"}
        removed: {$ref: "#/components/schemas/Names"}
        kept: {$ref: "#/components/schemas/Names"}
        cleanup: {$ref: "#/components/schemas/Names"}
        retained: {$ref: "#/components/schemas/Names"}
        retagged:
          type: array
          items:
            type: object
            required: [repository, from, to]
            properties:
              repository: {type: string}
              from: {$ref: "#/components/schemas/Names"}
              to: {$ref: "#/components/schemas/Names"}
        bytes: {$ref: "#/components/schemas/DiffBytes"}
    DiffBytes:
      type: object
      required: [added, removed, shared, addedUnpacked]
      properties:
        added: {$ref: "#/components/schemas/Bytes"}
        removed: {$ref: "#/components/schemas/Bytes"}
        shared: {$ref: "#/components/schemas/Bytes"}
        addedUnpacked: {$ref: "#/components/schemas/Bytes"}
    Cleanup:
      type: object
      description: A node never removes a name in current, and refuses a list whose current does not match currentDigest.
      required: [from, to, remove, retained, current, currentDigest]
      properties:
        from: {type: string}
        to: {type: string}
        remove: {$ref: "#/components/schemas/Names"}
        retained: {$ref: "#/components/schemas/Names"}
        current: {$ref: "#/components/schemas/Names"}
        currentDigest: {$ref: "#/components/schemas/Digest"}
        earlier:
          type: array
          description: For all-previous, the images of each release. A node that is not upgraded yet keeps those of its own.
          items:
            type: object
            required: [version, images, digest]
            properties:
              version: {type: string}
              images: {$ref: "#/components/schemas/Names"}
              digest: {$ref: "#/components/schemas/Digest"}
    PreloadRequest:
      type: object
      additionalProperties: false
      properties:
        images:
          type: array
          nullable: true
          description: The images that the node holds in full
          items:
            type: object
            required: [name]
            properties:
              name: {type: string}
              id: {$ref: "#/components/schemas/Digest"}
        layers: {type: array, nullable: true, items: {$ref: "#/components/schemas/Digest"}, description: The diff IDs of further layers}
    PreloadPlan:
      type: object
      description: Each layer counts once, for the first image that needs it.
      required: [bytesToFetch, bytesReused, bytesUnpacked, images]
      properties:
        bytesToFetch: {$ref: "#/components/schemas/Bytes"}
        bytesReused: {$ref: "#/components/schemas/Bytes"}
        bytesUnpacked: {$ref: "#/components/schemas/Bytes"}
        images:
          type: array
          items:
            type: object
            required: [name, id, state, bytesToFetch]
            properties:
              name: {type: string}
              id: {$ref: "#/components/schemas/Digest"}
              state: {type: string, enum: [present, missing, incomplete, different]}
              bytesToFetch: {$ref: "#/components/schemas/Bytes"}
