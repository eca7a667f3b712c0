// Package download fetches an ISO into a file, and resumes what an earlier process left. It is
// the implementation of isotool.Fetch.
package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/throttle"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/checksum"
)

const bufferSize = 1 << 20

// ErrMismatch marks a complete download with the wrong SHA-512. The Result holds the actual one.
var ErrMismatch = errors.New("SHA-512 mismatch")

// Options configures ISO. Progress, Logger and Limits are required.
type Options struct {
	Client *http.Client
	// SHA512 is the expected sum of the whole file, in lower-case hex.
	SHA512   string
	Progress func(done, total int64)
	Logger   *slog.Logger
	Limits   httpio.Limits
	// PartSize, if not 0, is the size of the files FILE.001, FILE.002 and so on that take the place of FILE.
	PartSize int64
	// BytesPerSecond, if not 0, limits the rate.
	BytesPerSecond int64
}

// Result describes a complete download.
type Result struct {
	// Files holds the one file, or the parts in order.
	Files  []string
	Size   int64
	SHA512 string
	// Transferred counts the bytes that this call received.
	Transferred int64
}

// ISO downloads location to path, which appears only once the file is whole and has the expected sum.
func ISO(ctx context.Context, location, path string, opts Options) (Result, error) {
	files := layout{path, opts.PartSize}
	first := files.finalPath(0)
	if info, err := os.Stat(first); err == nil {
		if !info.Mode().IsRegular() || outfile.IsStream(first) {
			return Result{}, fmt.Errorf("%s: %w; give the name of a file", first, readerr.ErrNotRegular)
		}
		if size, ok := files.hasSum(ctx, opts.SHA512, opts.Progress); ok {
			return Result{Files: files.finalPaths(size), Size: size, SHA512: opts.SHA512}, nil
		}
	}
	if err := isoFile.Check(first); err != nil {
		return Result{}, err
	}
	name := httpio.RedactURL(location)
	file, err := openPartial(ctx, files, name, opts.Progress)
	if err != nil {
		return Result{}, err
	}
	defer file.close()
	t := &transfer{Options: opts, url: location, name: name, partial: file, throttle: throttle.New(opts.BytesPerSecond)}
	if err := t.run(ctx); err != nil && file.length > 0 {
		return Result{}, fmt.Errorf("%s: %w (%d bytes are kept, so the next try resumes)", name, err, file.length)
	} else if err != nil {
		return Result{}, fmt.Errorf("%s: %w", name, err)
	}
	result := Result{Files: files.finalPaths(file.length), Size: file.length, SHA512: file.sum(), Transferred: t.transferred}
	if opts.SHA512 != "" && result.SHA512 != opts.SHA512 {
		if err := file.restart(remoteFile{}); err != nil {
			opts.Logger.Warn("cannot delete the download that has the wrong SHA-512", "cause", err.Error())
		}
		return result, ErrMismatch
	}
	return result, file.publish()
}

// hasSum reports whether the wanted files are there already. Unreadable ones are not, and nor are
// parts of another size.
func (l layout) hasSum(ctx context.Context, want string, progress func(done, total int64)) (size int64, same bool) {
	if want == "" {
		return 0, false
	}
	var contents []io.Reader
	for index, path := range l.present(l.finalPath) {
		file, err := os.Open(path)
		if err != nil {
			return 0, false
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil || path != l.finalPath(index) || size != int64(index)*l.partSize || l.count(info.Size()) > 1 {
			return 0, false
		}
		contents, size = append(contents, file), size+info.Size()
	}
	same, _ = checksum.Matches(ctx, io.MultiReader(contents...), checksum.Sum{Hex: want, Length: size},
		func(block []byte, off int64) { progress(off+int64(len(block)), size) })
	return size, same
}
