package main

import (
	"errors"

	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// advice returns the next step for a library's error, in terms of this program's flags and verbs.
func advice(err error) string {
	switch {
	case errors.Is(err, server.ErrIfMatchNeedsOneURL):
		return "give one URL as the SOURCE, or drop --if-match"
	case errors.Is(err, server.ErrSharedChecksum):
		return "give --sha512 a file with a sha512sum line for each"
	case errors.Is(err, server.ErrChecksumOfDirectory):
		return "serve the ISO or drop --sha512"
	}
	return ""
}
