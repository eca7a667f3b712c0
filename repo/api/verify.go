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
	// Validator is the ETag or Last-Modified date of the bytes hashed, for `serve --if-match`.
	// Only a URL has one.
	Validator string `json:"validator"`
	// Message is one line for a person: the result, or the cause of a failure.
	Message string `json:"message"`
}
