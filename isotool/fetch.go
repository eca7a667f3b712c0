package isotool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// maxRestarts bounds how often one Fetch starts over because the file changed or the server
// cannot resume.
const maxRestarts = 4

// fetchRetries gives up after about half a minute of pauses with no new byte.
var fetchRetries = retryPolicy{tries: 7, firstPause: 500 * time.Millisecond}

// FetchOptions configures Fetch. The zero value works.
type FetchOptions struct {
	// HTTPClient defaults to that of NewHTTPClient with no options.
	HTTPClient *http.Client
	// SHA512 is the expected sum of the whole file, in hex.
	SHA512 string
	// Progress, if not nil, is told the bytes on disk and in all; the total is 0 while unknown.
	Progress func(done, total int64)
	// Logger, if not nil, hears of retries and restarts.
	Logger *slog.Logger

	retry retryPolicy
}

// Fetched describes a finished download.
type Fetched struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA512 string `json:"sha512"`
	// Verified is true when a sum was given, which the file then has.
	Verified bool `json:"verified"`
	// Transferred counts the bytes that this call received.
	Transferred int64 `json:"transferred"`
}

// Fetch downloads the ISO at location to path. It resumes what an earlier call left in
// path.partial, and starts over if the file has changed. path appears only once the ISO is whole
// and has the expected sum; if it has that already, nothing is requested. A wrong sum is a
// *MismatchError, and the download is deleted.
func Fetch(ctx context.Context, location, path string, opts FetchOptions) (Fetched, error) {
	d := &download{FetchOptions: opts, url: location, name: RedactURL(location)}
	d.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.Progress == nil {
		d.Progress = func(_, _ int64) {}
	}
	var err error
	if opts.SHA512 != "" {
		if d.SHA512, err = metadata.ParseSHA512(opts.SHA512); err != nil {
			return Fetched{}, err
		}
	}
	if info, err := os.Stat(path); err == nil {
		if !info.Mode().IsRegular() {
			return Fetched{}, fmt.Errorf("%s: %w; give the name of a file", path, errNotRegular)
		}
		if d.alreadyThere(ctx, path, info.Size()) {
			return Fetched{Path: path, Size: info.Size(), SHA512: d.SHA512, Verified: true}, nil
		}
	}
	if d.partial, err = openPartial(ctx, path, d.name, d.Progress); err != nil {
		return Fetched{}, err
	}
	defer d.partial.close()
	if err := d.run(ctx); err != nil {
		return Fetched{}, err
	}
	result := Fetched{Path: path, Size: d.partial.length, SHA512: d.partial.sum(), Verified: d.SHA512 != "", Transferred: d.transferred}
	if result.Verified && result.SHA512 != d.SHA512 {
		mismatch := &MismatchError{Source: d.name, Expected: d.SHA512, Actual: result.SHA512, Length: result.Size}
		return Fetched{}, errors.Join(mismatch, d.partial.restart(remoteFile{}))
	}
	return result, d.partial.publish()
}

// FetchDocument downloads a small file, such as a version.yaml, of at most limit bytes. A nil
// client means the default one.
func FetchDocument(ctx context.Context, client *http.Client, location string, limit int64) ([]byte, error) {
	return httpio.GetDocument(ctx, client, location, limit)
}
