package isotool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/download"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// fetchRetries gives up after about half a minute of pauses with no new byte.
var fetchRetries = httpio.Limits{Tries: 7, FirstPause: 500 * time.Millisecond, MaxPause: 16 * time.Second}

// MinPartSize is the least FetchOptions.PartSize.
const MinPartSize = download.MinPartSize

// FetchOptions configures Fetch. The zero value works.
type FetchOptions struct {
	// HTTPClient defaults to that of NewHTTPClient with no options.
	HTTPClient *http.Client
	// SHA512 is the expected sum of the whole file, in hex.
	SHA512 string
	// Progress, if not nil, is told the bytes on disk and in all; the total is 0 while unknown.
	Progress func(done, total int64)
	// Logger, if not nil, is told of retries and restarts.
	Logger *slog.Logger
	// PartSize, if not 0, splits the ISO into path.001, path.002 and so on, of that many bytes each.
	// No joined copy is ever written.
	PartSize int64
	// BytesPerSecond, if not 0, limits the rate of the download.
	BytesPerSecond int64

	retry httpio.Limits
}

// Fetched describes a finished download.
type Fetched struct {
	// Path opens the ISO as a source. Of a split ISO it is the first part.
	Path string `json:"path"`
	// Parts is the number of parts, or 0 if the ISO is not split.
	Parts  int    `json:"parts,omitempty"`
	Size   int64  `json:"size"`
	SHA512 string `json:"sha512"`
	// Verified is true when a sum was given and the file matches it.
	Verified bool `json:"verified"`
	// Transferred counts the bytes that this call received.
	Transferred int64 `json:"transferred"`
}

// Fetch downloads the ISO at location to path. It resumes what an earlier call left in
// path.partial, and starts over if the file has changed. path appears only once the ISO is whole
// and has the expected sum; if it has that already, nothing is requested. A wrong sum is a
// *MismatchError, and the download is deleted. An ISO or an empty file at path is replaced; any
// other file is refused.
func Fetch(ctx context.Context, location, path string, opts FetchOptions) (Fetched, error) {
	settings := download.Options{
		Client:         opts.HTTPClient,
		Progress:       opts.Progress,
		Logger:         cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		Limits:         cmp.Or(opts.retry, fetchRetries),
		PartSize:       opts.PartSize,
		BytesPerSecond: opts.BytesPerSecond,
	}
	if opts.PartSize != 0 && opts.PartSize < MinPartSize {
		return Fetched{}, fmt.Errorf("parts of %d bytes are too small; the least is %d", opts.PartSize, MinPartSize)
	}
	if settings.Progress == nil {
		settings.Progress = func(_, _ int64) {}
	}
	if opts.SHA512 != "" {
		var err error
		if settings.SHA512, err = metadata.ParseSHA512(opts.SHA512); err != nil {
			return Fetched{}, err
		}
	}
	result, err := download.ISO(ctx, location, path, settings)
	if errors.Is(err, download.ErrMismatch) {
		return Fetched{}, &MismatchError{Source: httpio.RedactURL(location), Expected: settings.SHA512, Actual: result.SHA512, Length: result.Size}
	} else if err != nil {
		return Fetched{}, err
	}
	fetched := Fetched{Path: result.Files[0], Size: result.Size, SHA512: result.SHA512, Verified: opts.SHA512 != "", Transferred: result.Transferred}
	if opts.PartSize > 0 {
		fetched.Parts = len(result.Files)
	}
	return fetched, nil
}

// FetchDocument downloads a small file, such as a version.yaml, of at most limit bytes. A nil
// client means the default one.
func FetchDocument(ctx context.Context, client *http.Client, location string, limit int64) ([]byte, error) {
	return httpio.GetDocument(ctx, client, location, limit)
}
