package api

// ChecksumReport is the result of hashing an ISO, and what `isotool verify --report` writes.
type ChecksumReport struct {
	// Expected is empty when no sum was given.
	Expected string `json:"expected"`
	// Actual is the SHA-512 of the first Size bytes. It is empty if the ISO could not be read.
	Actual string `json:"actual"`
	// Matched is true only when a sum was given and the ISO has it.
	Matched bool  `json:"matched"`
	Size    int64 `json:"size"`
	// Unpadded holds, after a mismatch, the sums at the shorter lengths that the ISO may have had
	// before it was padded, by length.
	Unpadded map[int64]string `json:"unpadded,omitempty"`
	// Validator is the ETag or Last-Modified date of the bytes hashed, for `serve --if-match`.
	// Only a URL has one.
	Validator string `json:"validator"`
	// Message is one line for a person: the result, or the cause of a failure.
	Message string `json:"message"`
}

// VerifyReport is the result of `isotool verify`.
type VerifyReport struct {
	// OK is true when there is no fault. Only Checksum.Matched says that the ISO is authentic.
	OK       bool           `json:"ok"`
	Checksum ChecksumReport `json:"checksum"`
	// Archives, Images and Blobs count what was read and hashed.
	Archives int       `json:"archives"`
	Images   int       `json:"images"`
	Blobs    int       `json:"blobs"`
	Faults   []Finding `json:"faults"`
	// Warnings are oddities that do not stop an upgrade from a full ISO.
	Warnings []Finding `json:"warnings"`
}

// Finding is one thing that is wrong with an ISO.
type Finding struct {
	// File is a path in the ISO, or the ISO's own name.
	File string `json:"file"`
	// Image is set when one image is hit.
	Image   string `json:"image,omitempty"`
	Problem string `json:"problem"`
	Advice  string `json:"advice"`
}
