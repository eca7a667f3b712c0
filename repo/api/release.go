// Package api holds the JSON documents of the repo's /api/v1 routes. The server, its
// client, the command line and the orchestrator all share them.
package api

// Kind tells a full ISO from one that carries no release images.
type Kind string

// The kinds of Harvester ISO.
const (
	KindFull       Kind = "full"
	KindNetInstall Kind = "net-install"
)

// Release describes one release from its metadata alone; no archive is decoded for it.
// It is the answer of /api/v1/release and of `isotool inspect`.
type Release struct {
	// Release holds the keys of harvester-release.yaml as text. Nested keys are joined
	// with dots, as in "rancherDependencies.fleet.chart".
	Release map[string]string `json:"release"`
	// Architecture is "amd64" or "arm64", or empty when the ISO does not tell.
	Architecture string `json:"architecture"`
	Kind         Kind   `json:"kind"`
	// UpgradeFrom names the earlier versions whose image lists the ISO carries, oldest first.
	UpgradeFrom []string  `json:"upgradeFrom"`
	Archives    []Archive `json:"archives"`
}

// Version is the Harvester version of the release.
func (r Release) Version() string { return r.Release["harvester"] }

// Archive is one image archive named by bundle/metadata.yaml.
type Archive struct {
	// Group is "common", "rke2" or "agent".
	Group string `json:"group"`
	// Path and List locate the archive and its image list from the root of the ISO.
	Path string `json:"path"`
	List string `json:"list"`
	Size int64  `json:"size"`
	// Images holds the full names in the list.
	Images []string `json:"images"`
}

// Error is the body of every failed /api/v1 request.
type Error struct {
	Message string `json:"error"`
}
