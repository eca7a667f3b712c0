// Package download fetches an ISO into a file, and resumes what an earlier process left. It is
// the implementation of isotool.Fetch.
package download

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/checksum"
)

const bufferSize = 1 << 20

// ErrMismatch marks a complete download with the wrong SHA-512. The Result holds the actual one.
var ErrMismatch = errors.New("SHA-512 mismatch")

// Options configures ISO. Only Client and SHA512 may be left out.
type Options struct {
	Client *http.Client
	// SHA512 is the expected sum of the whole file, in lower-case hex.
	SHA512   string
	Progress func(done, total int64)
	Logger   *slog.Logger
	Limits   httpio.Limits
}

// Result describes a complete download.
type Result struct {
	Size   int64
	SHA512 string
	// Transferred counts the bytes that this call received.
	Transferred int64
}

// ISO downloads location to path, which appears only once the file is whole and has the expected sum.
func ISO(ctx context.Context, location, path string, opts Options) (Result, error) {
	if info, err := os.Stat(path); err == nil {
		if !info.Mode().IsRegular() || outfile.IsStream(path) {
			return Result{}, fmt.Errorf("%s: %w; give the name of a file", path, readerr.ErrNotRegular)
		}
		if opts.SHA512 != "" && hasSum(ctx, path, checksum.Sum{Hex: opts.SHA512, Length: info.Size()}, opts.Progress) {
			return Result{Size: info.Size(), SHA512: opts.SHA512}, nil
		}
	}
	if err := isoFile.Check(path); err != nil {
		return Result{}, err
	}
	name := httpio.RedactURL(location)
	file, err := openPartial(ctx, path, name, opts.Progress)
	if err != nil {
		return Result{}, err
	}
	defer file.close()
	t := &transfer{Options: opts, url: location, name: name, partial: file}
	if err := t.run(ctx); err != nil && file.length > 0 {
		return Result{}, fmt.Errorf("%s: %w (%d bytes are kept, so the next try resumes)", name, err, file.length)
	} else if err != nil {
		return Result{}, fmt.Errorf("%s: %w", name, err)
	}
	result := Result{Size: file.length, SHA512: file.sum(), Transferred: t.transferred}
	if opts.SHA512 != "" && result.SHA512 != opts.SHA512 {
		if err := file.restart(remoteFile{}); err != nil {
			opts.Logger.Warn("cannot delete the download that has the wrong SHA-512", "cause", err.Error())
		}
		return result, ErrMismatch
	}
	return result, file.publish()
}

// hasSum reports whether the file at path is already the wanted one. An unreadable file is not.
func hasSum(ctx context.Context, path string, want checksum.Sum, progress func(done, total int64)) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	same, _ := checksum.Matches(ctx, file, want, func(block []byte, off int64) { progress(off+int64(len(block)), want.Length) })
	return same
}
