//go:build linux

package stage

import (
	"context"
	"errors"
	"os"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
)

// Hash decodes the archives that are in place, whatever earlier runs found, and hashes the blobs
// in them. One that is damaged then counts as not placed. sound holds the fingerprints of those
// that this run has already hashed, and Hash adds to it.
func (s *Staging) Hash(ctx context.Context, sound map[string]bool) error {
	if s.deep = true; len(s.archives) == 0 {
		return nil
	}
	f, err := s.newFetcher(nil)
	if err != nil {
		return err
	}
	defer f.decoder.Close()
	for _, a := range s.archives {
		if !a.placed || sound[a.fingerprint()] {
			continue
		}
		if err := f.extract(ctx, a.file, nil); errors.Is(err, transfer.ErrCorrupt) {
			a.damaged = true
			a.inspect(s.verifiedRecord)
		} else if err != nil {
			return err
		} else {
			sound[a.fingerprint()] = true
		}
	}
	return nil
}

// Faults names the files that are absent, and those that are there and are not the release's.
func (s *Staging) Faults() (missing, damaged []string) {
	missing, damaged = []string{}, []string{}
	for _, a := range s.archives {
		for _, f := range a.files() {
			if f.placed {
				continue
			}
			if exists(f.path) {
				damaged = append(damaged, f.nodePath)
			} else {
				missing = append(missing, f.nodePath)
			}
		}
	}
	return missing, damaged
}

// exists is true also of a file that cannot be looked at, so that it is never taken for ours.
func exists(name string) bool {
	_, err := os.Lstat(name)
	return !errors.Is(err, os.ErrNotExist)
}
