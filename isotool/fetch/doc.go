// Package fetch works out what to download from what a user names: it loads a version.yaml, and
// finds an ISO's SHA-512 in a bare sum, a checksum file or a version.yaml. Each may be a local
// file or a URL. isotool.Fetch then downloads the ISO.
//
// Wherever a function takes an *http.Client, nil means that of httpio.NewClient with no options.
package fetch
