package api

// UndoResult is the output of `isotool preload --undo`. In a dry run it tells what would be done.
type UndoResult struct {
	DryRun bool `json:"dryRun"`
	// Release is the version whose preload is taken back.
	Release string `json:"release"`
	// NodeRelease is the version that the node runs. It is empty if the node has no release file.
	NodeRelease string `json:"nodeRelease"`
	// Removed lists the image names, tags and IDs, that a preload had created.
	Removed []string `json:"removed"`
	// Restored lists the names that went back to the image that had them before.
	Restored []string `json:"restored"`
	// Released names the images that lost our pin.
	Released []string `json:"released"`
	// Unstaged lists the removed archives and lists.
	Unstaged []string `json:"unstaged"`
	// Kept lists the names that a preload created or moved, and that stay.
	Kept []KeptName `json:"kept"`
	// BytesFreed counts the content and snapshots that only the removed names referred to.
	BytesFreed int64 `json:"bytesFreed"`
}

// KeptName is an image name that an undo leaves on the node.
type KeptName struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}
