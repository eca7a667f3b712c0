package main

import (
	"crypto/tls"
	"errors"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/fetch"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata/mirror"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/pull"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/push"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// advice returns the next step for a library's error, in terms of this program's flags and verbs.
func advice(err error) string {
	switch {
	case errors.Is(err, preload.ErrEmptyList), errors.Is(err, preload.ErrIncompleteRelease), errors.Is(err, node.ErrCorrupt):
		return "check the ISO with 'isotool verify'"
	case errors.Is(err, node.ErrReleaseInstalled):
		return "release the pins with 'isotool preload --unpin', or remove old images with 'isotool cleanup'"
	case errors.Is(err, node.ErrHostRoot), errors.Is(err, node.ErrReleaseUnknown):
		return "give --host-root the place where the node's / is mounted"
	case errors.Is(err, node.ErrNoSocket):
		return "run on a node, or give its path with --containerd"
	case errors.Is(err, node.ErrImagesVanish):
		return "if the kubelet collects them, free some disk or use --pin"
	case errors.Is(err, node.ErrReleaseNotChecked):
		return "in a container, give --host-root; --skip-version-check says that the node is upgraded"
	case errors.As(err, new(*node.VersionCheckError)):
		return "--all-previous makes room before an upgrade; --skip-version-check is only for a node whose release file is wrong"
	case errors.Is(err, preload.ErrNearMiss):
		return "correct the name or drop it; a list made from a cluster's workloads goes in --workload-images"
	case errors.Is(err, server.ErrIfMatchNeedsOneURL):
		return "give one URL as the SOURCE, or drop --if-match"
	case errors.Is(err, server.ErrSharedChecksum):
		return "give --sha512 a file with a sha512sum line for each"
	case errors.Is(err, server.ErrChecksumOfDirectory):
		return "serve the ISO or drop --sha512"
	case errors.Is(err, isotool.ErrNoRanges):
		return "download the ISO with `isotool fetch` first"
	case errors.Is(err, repo.ErrNotRepo):
		return "give the URL that `isotool serve` prints"
	case errors.Is(err, repo.ErrCacheUnwritable), errors.Is(err, repo.ErrCacheUnreadable):
		return "choose the cache directory with --cache-dir"
	case errors.Is(err, mirror.ErrOtherFormat):
		return "choose the matching --format"
	case errors.Is(err, pull.ErrReferrers):
		return "--skip-referrers leaves that out"
	case errors.Is(err, pull.ErrNoPlatform), errors.Is(err, pull.ErrIncomplete):
		return "choose what it has with --platform"
	case errors.Is(err, push.ErrPartialIndex):
		return "pull it again without --platform"
	case errors.Is(err, push.ErrCredentialsInTarget):
		return "use --username or `docker login`"
	case httpio.CertificateAdvice(err) != "":
		return httpio.CertificateAdvice(err)
	case errors.Is(err, push.ErrClientCertificate):
		return "give one that it trusts with --client-cert and --client-key"
	case errors.Is(err, push.ErrUntrusted):
		return "give the registry's CA with --ca-file"
	case errors.Is(err, push.ErrNoTLS), errors.Is(err, pull.ErrNoTLS):
		return "pass --plain-http if that is intended"
	case errors.Is(err, push.ErrDenied):
		return "check --username, and in Harbor create the projects that --dry-run lists"
	case errors.Is(err, push.ErrNoRepository):
		return "in Harbor, create the projects that --dry-run lists"
	case errors.Is(err, push.ErrManifestRefused):
		return "try --layers original"
	case errors.As(err, new(*fetch.VersionFileError)):
		return "give a version.yaml or the URL of an ISO"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "give the server's CA with --ca-file"
	}
	return ""
}

// withAdvice words an error that a verb reports without returning it, as in a warning or a file.
func withAdvice(err error) string {
	if next := advice(err); next != "" {
		return err.Error() + "; " + next
	}
	return err.Error()
}
