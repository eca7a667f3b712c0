package api

import "github.com/opencontainers/go-digest"

// Programs is the answer of /api/v1/programs: the builds of isotool that a node can download
// from the repo, so that it needs no image of ours.
type Programs struct {
	// Programs has at most one entry for each architecture, and may be empty.
	Programs []Program `json:"programs"`
}

// Program is one build of isotool.
type Program struct {
	// OS and Architecture are Go's names, which are also those of a node's status.
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	// Version is empty if the file does not record it.
	Version string `json:"version"`
	// Path, such as "/programs/isotool-linux-amd64", is to be added to the repo's URL. That URL
	// may end in /releases/VERSION or not.
	Path   string        `json:"path"`
	Size   int64         `json:"size"`
	Digest digest.Digest `json:"digest"`
	// Dynamic is true if the program is linked dynamically. It may then not run on a node, which
	// can lack the loader and the libraries of the machine that built it.
	Dynamic bool `json:"dynamic"`
}
