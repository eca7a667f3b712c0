package api

import "strings"

// Status is the answer of /api/v1/status.
type Status struct {
	// ServerVersion is the version of the program that answers.
	ServerVersion string `json:"serverVersion"`
	// FilesReady and RegistryReady match /readyz and /readyz/registry.
	FilesReady    bool            `json:"filesReady"`
	RegistryReady bool            `json:"registryReady"`
	Source        SourceStatus    `json:"source"`
	Checksum      ChecksumStatus  `json:"checksum"`
	Cache         CacheStatus     `json:"cache"`
	Archives      []ArchiveStatus `json:"archives"`
	// Releases lists all that the server has, newest first. The first is served at the root. An ISO that
	// was added while the server ran comes last until all its images are there.
	Releases []ServedRelease `json:"releases"`
	// Sources lists every ISO and extra that the server was given or has found, served or not.
	Sources []SourceFile `json:"sources,omitempty"`
	// ExternalURL is the address by which clients know the server, if it was given one.
	ExternalURL   string `json:"externalURL,omitempty"`
	NeedsPassword bool   `json:"needsPassword"`
	// Unreadable says which of the registry's sources and extras can no longer be read, and why.
	Unreadable []string `json:"unreadable,omitempty"`
	// Warnings names the files that are not served, and the images among the extras that are of no use to the nodes.
	Warnings []string `json:"warnings,omitempty"`
}

// ServedRelease is one of a server's releases.
type ServedRelease struct {
	Version      string `json:"version"`
	Architecture string `json:"architecture"`
	Kind         Kind   `json:"kind"`
	// Prefix is the path, such as "/releases/v1.8.0", under which it has routes of its own.
	Prefix string `json:"prefix"`
	// ISO is its file name under /iso/. It is empty for a source that is a directory.
	ISO string `json:"iso"`
}

// SourceStatus says what is being served and whether it can be read.
type SourceStatus struct {
	Name  string `json:"name"`
	Error string `json:"error,omitempty"`
}

// SourceKind says what a SourceFile holds.
type SourceKind string

// The kinds of a SourceFile.
const (
	SourceRelease SourceKind = "release"
	SourceExtra   SourceKind = "extra"
)

// SourceState says whether a file is served as it is now.
type SourceState string

// The states of a SourceFile. While it is copying or checking, its earlier content may still be served.
const (
	SourceServed SourceState = "served"
	// SourceCopying: the file has changed since the last look at it.
	SourceCopying SourceState = "copying"
	// SourceChecking: the file is being hashed or indexed.
	SourceChecking SourceState = "checking"
	// SourceIncomplete: the file has stopped changing, and ends too early.
	SourceIncomplete SourceState = "incomplete"
	// SourceBroken: the file cannot be served, or it is an ISO of which only some images can.
	SourceBroken SourceState = "broken"
)

// SourceFile reports on one ISO or extra, or on a folder of those that cannot be listed.
type SourceFile struct {
	Path  string      `json:"path"`
	Kind  SourceKind  `json:"kind"`
	State SourceState `json:"state"`
	// Reason says why the file is not served.
	Reason string `json:"reason,omitempty"`
}

// Problem is the Reason as a sentence that names the file. It is empty for a file that is served.
func (f SourceFile) Problem() string {
	if f.Reason == "" || strings.Contains(f.Reason, f.Path) {
		return f.Reason
	}
	return f.Path + ": " + f.Reason
}

// ChecksumState says how far the ISO's SHA-512 has been established.
type ChecksumState string

// The states of the checksum.
const (
	// ChecksumUnchecked: nothing has been hashed, or the ISO has changed since.
	ChecksumUnchecked ChecksumState = "unchecked"
	ChecksumHashing   ChecksumState = "hashing"
	// ChecksumComputed: the ISO was hashed, but there was no sum to compare with.
	ChecksumComputed ChecksumState = "computed"
	// ChecksumVerified: the ISO was hashed and matched the expected sum.
	ChecksumVerified ChecksumState = "verified"
	ChecksumMismatch ChecksumState = "mismatch"
)

// ChecksumStatus reports on the ISO's SHA-512.
type ChecksumStatus struct {
	State      ChecksumState `json:"state"`
	Expected   string        `json:"expected,omitempty"`
	Actual     string        `json:"actual,omitempty"`
	BytesDone  int64         `json:"bytesDone"`
	BytesTotal int64         `json:"bytesTotal"`
}

// CacheStatus says where the index cache is and how much of it this release uses.
type CacheStatus struct {
	Dir   string `json:"dir"`
	Bytes int64  `json:"bytes"`
	// Repairs counts the indexes that were found damaged since the server started. Each is built again.
	Repairs int64 `json:"repairs,omitempty"`
	// LastDamage describes the latest of those.
	LastDamage string `json:"lastDamage,omitempty"`
}

// IndexState is an archive's place on the way to being served.
type IndexState string

// The states of an archive's index.
const (
	IndexPending  IndexState = "pending"
	IndexBuilding IndexState = "indexing"
	IndexReady    IndexState = "ready"
	IndexFailed   IndexState = "failed"
)

// ArchiveStatus reports on one archive's index.
type ArchiveStatus struct {
	Path  string     `json:"path"`
	Group string     `json:"group"`
	State IndexState `json:"state"`
	// BytesDone counts the bytes of the archive read so far, out of Size.
	BytesDone  int64  `json:"bytesDone"`
	Size       int64  `json:"size"`
	CacheBytes int64  `json:"cacheBytes"`
	Error      string `json:"error,omitempty"`
	// Damage is set while bytes of the archive differ from what they were when it was indexed. The
	// layers that hold them are refused, and the others are served.
	Damage string `json:"damage,omitempty"`
}
