package api

// Diff is the answer of /api/v1/diff and of `isotool diff`. Every list of names is sorted
// and holds full names.
type Diff struct {
	// From and To are versions, or file names where only an image list was given.
	From string `json:"from"`
	To   string `json:"to"`
	// Components is empty unless both sides have a release file.
	Components []ComponentChange `json:"components"`
	Added      []string          `json:"added"`
	Removed    []string          `json:"removed"`
	Kept       []string          `json:"kept"`
	// Cleanup and Retained divide Removed: Retained holds the images on the retain list.
	Cleanup  []string `json:"cleanup"`
	Retained []string `json:"retained"`
	// Retagged pairs up the repositories that are in both Added and Removed.
	Retagged []Retag `json:"retagged"`
	// Bytes is present where both sides have archives.
	Bytes *DiffBytes `json:"bytes,omitempty"`
}

// ComponentChange is one key of the release file. A side that lacks the key has "".
type ComponentChange struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
}

// Retag is a repository that loses the tags in From and gains those in To.
type Retag struct {
	Repository string   `json:"repository"`
	From       []string `json:"from"`
	To         []string `json:"to"`
}

// DiffBytes sums compressed layers, each once, matched between the sides by diff ID.
type DiffBytes struct {
	Added   int64 `json:"added"`
	Removed int64 `json:"removed"`
	Shared  int64 `json:"shared"`
	// AddedUnpacked is the size of the added layers once unpacked.
	AddedUnpacked int64 `json:"addedUnpacked"`
}

// Cleanup is the answer of /api/v1/cleanup, and the file that `isotool cleanup --plan` reads.
// Save it whole: a node refuses a plan whose Current no longer matches CurrentDigest.
type Cleanup struct {
	// From is the previous version, or AllPrevious.
	From string `json:"from"`
	To   string `json:"to"`
	// Remove names the images that may go. A node still keeps those that it needs.
	Remove []string `json:"remove"`
	// Retained names the old images that stay because they are on the retain list.
	Retained []string `json:"retained"`
	// Current names every image of the new release. None is removed, whatever Remove says.
	Current []string `json:"current"`
	// CurrentDigest is the SHA-256 of the sorted names in Current, each ended by a newline.
	CurrentDigest string `json:"currentDigest"`
	// Earlier is set for AllPrevious. It tells a node that is not upgraded yet what its own release uses.
	Earlier []ReleaseImages `json:"earlier,omitempty"`
}

// ReleaseImages names every image of one release.
type ReleaseImages struct {
	Version string   `json:"version"`
	Images  []string `json:"images"`
	// Digest is to Images what Cleanup.CurrentDigest is to Cleanup.Current.
	Digest string `json:"digest"`
}

// AllPrevious is the "from" of /api/v1/cleanup that means every older release that the ISO lists.
const AllPrevious = "all-previous"

// Eligibility is the answer of /api/v1/eligibility.
type Eligibility struct {
	From                 string `json:"from"`
	To                   string `json:"to"`
	MinUpgradableVersion string `json:"minUpgradableVersion"`
	// Eligible is Harvester's verdict, or false for a net-install ISO or the wrong architecture.
	Eligible bool `json:"eligible"`
	// Rule names what decided: a metadata.Rule, RuleNetInstall or RuleArchitecture.
	Rule string `json:"rule"`
	// Reason is a sentence for the operator.
	Reason       string `json:"reason"`
	Kind         Kind   `json:"kind"`
	Architecture string `json:"architecture"`
}

// Refusals that come before Harvester's version guard, and that forcing an upgrade cannot cure.
const (
	RuleNetInstall   = "net-install"
	RuleArchitecture = "architecture"
)
