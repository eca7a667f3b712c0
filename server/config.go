package server

import (
	"log/slog"
	"net/url"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// DefaultIndexWait is how long a request waits for an archive's index. It stays under the
// 30 s that containerd waits for response headers.
const DefaultIndexWait = 20 * time.Second

// DefaultStallAfter is how long a transfer may make no progress before it is shown as stalled.
const DefaultStallAfter = 30 * time.Second

// DefaultPollInterval is how often `isotool serve` looks at its folders. A change takes two looks.
const DefaultPollInterval = 2 * time.Second

// Release is a release to serve, with the checksum that its ISO must have. The caller closes its
// source, after closing the Server.
type Release struct {
	*repo.Release
	// SHA512, if set, is the ISO's sum in hex. Nothing of the release is served until it matches.
	SHA512 string
}

// Config configures a Server. It needs Releases or Sources, and the rest is optional.
type Config struct {
	// Releases are served as they are for as long as the Server runs.
	Releases []Release
	// Sources are locations as for [OpenReleases], which the Server opens with SourceOptions and closes.
	Sources       []string
	SourceOptions OpenOptions
	// PollInterval is how often the Extras, and the folders among Sources, are looked at for changes.
	// A file in a folder that cannot be served is then only reported in the status. If it is zero,
	// nothing is looked at again, and such a file is an error.
	PollInterval time.Duration
	// Extras are image archives, OCI layouts, Helm charts, or directories of those.
	Extras []string
	// Programs are Linux builds of isotool that nodes may download, one for each architecture.
	Programs []string
	// OfferExecutable also offers the running executable as isotool, on Linux, unless Programs has
	// one for its architecture. Only a program that takes isotool's command line should set it.
	OfferExecutable bool
	// CacheDir defaults to repo.DefaultCacheDir.
	CacheDir string
	// LazyIndex delays indexing until a request needs it.
	LazyIndex bool
	// OriginalLayers makes tags resolve to the layers as the archives hold them, not to zstd.
	OriginalLayers bool
	// IndexWait defaults to DefaultIndexWait.
	IndexWait time.Duration
	// StallAfter defaults to DefaultStallAfter.
	StallAfter time.Duration
	// ExternalURL is the address by which clients reach the server, if it is behind a proxy.
	ExternalURL *url.URL
	// HtpasswdFile turns on basic authentication. CertFile and KeyFile turn on TLS in Serve.
	// All three are read again when they change.
	HtpasswdFile      string
	CertFile, KeyFile string
	// Version is the version of the program, which the status and the metrics show.
	Version string
	// Logger receives the server's log. If it is nil, nothing is logged.
	Logger *slog.Logger
}
