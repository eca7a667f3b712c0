package api

// UpgradePath is the answer of /api/v1/upgrade-path, and of `isotool check` on several releases.
type UpgradePath struct {
	// Eligibility is the verdict on a single upgrade straight to the newest release of the
	// cluster's architecture. It is "no" for a way of several hops, even if Complete is true.
	Eligibility
	// Path names the versions to install, in order, including those that are not available. It is
	// empty if the cluster is up to date, or if no way leads to the newest release.
	Path []string `json:"path"`
	// PathArchitecture is the cluster's architecture if that was given, and else the newest release's.
	PathArchitecture string `json:"pathArchitecture"`
	// Complete is true if the cluster is up to date or every hop is available.
	Complete bool `json:"complete"`
	// Summary is a sentence for the operator.
	Summary string `json:"summary"`
	Hops    []Hop  `json:"hops"`
	// Warnings say what was left out that could have given another way: a damaged or unreadable
	// ISO, or one of another architecture.
	Warnings []string `json:"warnings"`
	// Unused lists the releases that the way does not install, and Unreadable the files of which
	// not even the version is known.
	Unused     []LeftOut `json:"unused"`
	Unreadable []LeftOut `json:"unreadable"`
}

// Hop is one upgrade of an UpgradePath.
type Hop struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Source is the ISO's path, or the release's prefix on a repo. It is set if Available is true.
	Available bool   `json:"available"`
	Source    string `json:"source,omitempty"`
	// Advice says what to get, if the release is not available.
	Advice string `json:"advice,omitempty"`
	// ArchiveBytes is the size of all the release's image archives, and Layers compares its layers
	// with those of From. What is not known is left out, and BytesUnknown says why.
	ArchiveBytes int64      `json:"archiveBytes,omitempty"`
	Layers       *DiffBytes `json:"layers,omitempty"`
	BytesUnknown string     `json:"bytesUnknown,omitempty"`
	// Traps is a selection of the known problems. An empty list does not mean that there are none.
	Traps []Trap `json:"traps"`
}

// Trap is a known problem of an upgrade.
type Trap struct {
	// ID is a stable name, such as "small-state-partition".
	ID string `json:"id"`
	// Message says who is affected and what to do.
	Message string `json:"message"`
	// Reference is the URL of Harvester's own account of it.
	Reference string `json:"reference"`
}

// LeftOut is a file or a served release that an UpgradePath does not use.
type LeftOut struct {
	Source string `json:"source"`
	Reason string `json:"reason"`
}
