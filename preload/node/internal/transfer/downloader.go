// Package transfer downloads from a repo within a rate limit, counts the bytes and notices a stall.
package transfer

import (
	"context"
	"errors"
	"io"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/throttle"
)

// ErrCorrupt reports downloaded bytes that do not match their digest or checksum.
var ErrCorrupt = errors.New("arrived damaged")

// IgnoreCorrupt returns nil for an ErrCorrupt, and any other error unchanged. Damaged bytes
// affect only the images that need them, so they must not cancel the other transfers.
func IgnoreCorrupt(err error) error {
	if errors.Is(err, ErrCorrupt) {
		return nil
	}
	return err
}

// Repo serves blobs and files from an offset on.
type Repo interface {
	OpenBlob(ctx context.Context, image string, blob ocispec.Descriptor, offset int64) (io.ReadCloser, error)
	OpenFile(ctx context.Context, path string, offset int64) (io.ReadCloser, error)
}

// Downloader is a Repo whose streams share one Meter and one rate limit.
type Downloader struct {
	Meter *Meter
	repo  Repo
	limit throttle.Limit
}

// NewDownloader returns a Downloader. A bytesPerSecond of 0 means no limit.
func NewDownloader(repo Repo, meter *Meter, bytesPerSecond int64) *Downloader {
	return &Downloader{Meter: meter, repo: repo, limit: throttle.New(bytesPerSecond)}
}

// OpenBlob opens one of an image's blobs.
func (d *Downloader) OpenBlob(ctx context.Context, image string, blob ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	body, err := d.repo.OpenBlob(ctx, image, blob, offset)
	if err != nil {
		return nil, err
	}
	return d.stream(ctx, body), nil
}

// OpenFile opens one of the ISO's files.
func (d *Downloader) OpenFile(ctx context.Context, path string, offset int64) (io.ReadCloser, error) {
	body, err := d.repo.OpenFile(ctx, path, offset)
	if err != nil {
		return nil, err
	}
	return d.stream(ctx, body), nil
}

// ReadForPlanning reads up to limit bytes of a file. They are neither counted nor rate limited,
// since they are not part of what the plan says will be fetched.
func (d *Downloader) ReadForPlanning(ctx context.Context, path string, offset, limit int64) ([]byte, error) {
	body, err := d.repo.OpenFile(ctx, path, offset)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(io.LimitReader(body, limit))
}

func (d *Downloader) stream(ctx context.Context, body io.ReadCloser) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{d.limit.Reader(ctx, meteredReader{body, d.Meter}), body}
}

type meteredReader struct {
	source io.Reader
	meter  *Meter
}

func (r meteredReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	if n > 0 {
		r.meter.fetched.Add(int64(n))
		r.meter.NoteActivity()
	}
	return n, err
}
