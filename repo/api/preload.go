package api

import "github.com/opencontainers/go-digest"

// PreloadRequest is the body of POST /api/v1/preload-plan: what a node holds.
type PreloadRequest struct {
	// Images lists the images whose content is all on the node.
	Images []HeldImage `json:"images"`
	// Layers lists the diff IDs of further layers on the node, in any compression.
	Layers []digest.Digest `json:"layers"`
}

// HeldImage is an image on a node. Without an ID, its name alone is trusted.
type HeldImage struct {
	Name string        `json:"name"`
	ID   digest.Digest `json:"id,omitempty"`
}

// PreloadPlan is the answer of POST /api/v1/preload-plan. Each layer counts once, for the
// first image that needs it.
type PreloadPlan struct {
	BytesToFetch int64 `json:"bytesToFetch"`
	BytesReused  int64 `json:"bytesReused"`
	// BytesUnpacked is the size of the layers to fetch once they are unpacked.
	BytesUnpacked int64          `json:"bytesUnpacked"`
	Images        []PreloadImage `json:"images"`
}

// ImageState says how much of an image a node holds.
type ImageState string

// The states of an image on a node.
const (
	// ImagePresent: the ID matches and all content is there.
	ImagePresent ImageState = "present"
	ImageMissing ImageState = "missing"
	// ImageIncomplete: the name is there, but content or the name by ID is not.
	ImageIncomplete ImageState = "incomplete"
	// ImageDifferent: the name belongs to an image with another ID.
	ImageDifferent ImageState = "different"
	// ImageLoaded: this run made it present.
	ImageLoaded ImageState = "loaded"
)

// PreloadImage is one image's part in a preload.
type PreloadImage struct {
	Name         string        `json:"name"`
	ID           digest.Digest `json:"id"`
	State        ImageState    `json:"state"`
	BytesToFetch int64         `json:"bytesToFetch"`
}

// PreloadResult is the output of `isotool preload`.
type PreloadResult struct {
	DryRun bool `json:"dryRun"`
	// BytesFetched is what this run took from the repo, staged files included.
	BytesFetched int64 `json:"bytesFetched"`
	// BytesReused is the size of the layers that the node already held.
	BytesReused int64 `json:"bytesReused"`
	// BytesToFetch is what the node lacked at the start, staged files included.
	BytesToFetch int64 `json:"bytesToFetch"`
	// BytesUnpacked is what unpacking every image of the release would add to the node.
	BytesUnpacked int64          `json:"bytesUnpacked"`
	Images        []PreloadImage `json:"images"`
	// Staged lists the files that were, or would be, placed under the host root.
	Staged []string `json:"staged"`
	Disk   Disk     `json:"disk"`
	// LayersHashed is false when the layers that the node already held were trusted unread.
	LayersHashed bool `json:"layersHashed"`
	// LostPins names the images whose lost pin was, or would be, set again.
	LostPins []string `json:"lostPins"`
}

// Disk is the verdict on the file system that holds containerd's images.
type Disk struct {
	// Measured is false when this process cannot see the file system. Only the sizes
	// of what is needed are set then.
	Measured bool   `json:"measured"`
	Path     string `json:"path"`
	Capacity int64  `json:"capacity"`
	// Used is Capacity less what is available, as the kubelet counts it.
	Used int64 `json:"used"`
	// Content, Staged, Unpack and Extra add up to Needed.
	Content int64 `json:"content"`
	Staged  int64 `json:"staged"`
	Unpack  int64 `json:"unpack"`
	Extra   int64 `json:"extra"`
	Needed  int64 `json:"needed"`
	// ThresholdPercent is the use above which the kubelet collects images.
	ThresholdPercent int     `json:"thresholdPercent"`
	PercentAfter     float64 `json:"percentAfter"`
	Fits             bool    `json:"fits"`
	// ToFree is how much must be freed under Path for the preload to fit.
	ToFree int64 `json:"toFree"`
}

// AuditResult is the output of `isotool audit`.
type AuditResult struct {
	Checked int `json:"checked"`
	// Faults lists the images that are not present, and then the DamagedArchives.
	Faults []AuditFault `json:"faults"`
	// Warnings lists the images that lack layers but are unpacked, and so can run.
	Warnings []AuditFault `json:"warnings"`
	// ByNameOnly names the images that the repo cannot serve, whose IDs could not be compared.
	ByNameOnly []string `json:"byNameOnly"`
	// LayersHashed is false when layers and staged archives were checked only for their length and end.
	LayersHashed bool `json:"layersHashed"`
	// LostPins names the images that we pinned and that the kubelet is free to collect again.
	LostPins []string `json:"lostPins"`
	// OutlivedPins names the images that we still pin for a release that the node has reached or passed.
	OutlivedPins []string `json:"outlivedPins"`
	// ArchivesChecked is false without a host root, and the two lists below are then empty.
	ArchivesChecked bool `json:"archivesChecked"`
	// MissingArchives names the archives and lists that are not staged. They are no faults, since
	// Harvester downloads them itself. DamagedArchives names those that are not the release's.
	MissingArchives []string `json:"missingArchives"`
	DamagedArchives []string `json:"damagedArchives"`
}

// AuditFault is an image that a node lacks or holds incomplete.
type AuditFault struct {
	Name   string     `json:"name"`
	State  ImageState `json:"state"`
	Detail string     `json:"detail"`
}

// CleanupResult is the output of `isotool cleanup`.
type CleanupResult struct {
	// Applied is false when the plan was only printed.
	Applied bool              `json:"applied"`
	Images  []CleanupDecision `json:"images"`
	// BytesFreed counts the content and snapshots that nothing else on the node refers to.
	BytesFreed int64 `json:"bytesFreed"`
	// Unmatched holds the names to keep that match nothing on the node.
	Unmatched []string `json:"unmatched,omitempty"`
	// UpgradeAhead, if set, says why the node seems to await an upgrade. Our pins and the staged
	// archives then stay.
	UpgradeAhead string `json:"upgradeAhead,omitempty"`
}

// CleanupDecision says whether one name on a node is removed, and why.
type CleanupDecision struct {
	Name   string `json:"name"`
	Remove bool   `json:"remove"`
	Reason string `json:"reason"`
	// Error is set when the removal failed.
	Error string `json:"error,omitempty"`
}

// UnpinResult is the output of `isotool preload --unpin`.
type UnpinResult struct {
	// Released names the images that lost our pin; StillPinned, those of them that others hold too.
	Released    []string `json:"released"`
	StillPinned []string `json:"stillPinned"`
	// Unstaged lists the staged RKE2 files that were removed.
	Unstaged []string `json:"unstaged"`
}
