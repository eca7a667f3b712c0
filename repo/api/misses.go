package api

import "time"

// Misses is the answer of /api/v1/misses: the images that were asked for and not found.
type Misses struct {
	// Images has the most recent first. The record is bounded and lasts until the server stops.
	Images []Miss `json:"images"`
}

// Miss is an image that the registry does not have.
type Miss struct {
	// Name is the image as the client gave it, with the host where it gave one.
	Name      string    `json:"name"`
	Requests  int       `json:"requests"`
	LastAsked time.Time `json:"lastAsked"`
	// LastClient is the address that asked most recently.
	LastClient string `json:"lastClient"`
}
