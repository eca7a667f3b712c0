package api

import "time"

// Directory is the answer of /api/v1/files.
type Directory struct {
	// Entries is sorted by name.
	Entries []DirectoryEntry `json:"entries"`
}

// EntryType says what a name in a directory leads to, after any symbolic link.
type EntryType string

// The types of a directory entry.
const (
	EntryFile      EntryType = "file"
	EntryDirectory EntryType = "directory"
	// EntryOther cannot be fetched: a device, a link that leads nowhere, or a name that is not UTF-8.
	EntryOther EntryType = "other"
)

// DirectoryEntry is one name in a directory.
type DirectoryEntry struct {
	Name string    `json:"name"`
	Type EntryType `json:"type"`
	// Size is 0 for all but files.
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
	// Target is set for a symbolic link.
	Target string `json:"target,omitempty"`
}
