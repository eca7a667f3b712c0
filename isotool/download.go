package isotool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/cenkalti/backoff/v5"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

// download is the state of one Fetch.
type download struct {
	FetchOptions
	url, name   string
	partial     *partial
	transferred int64
	restarts    int
}

func (d *download) alreadyThere(ctx context.Context, path string, size int64) bool {
	if d.SHA512 == "" {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = hashPrefixes(ctx, file, []int64{size}, d.SHA512, func(p []byte, off int64) error {
		d.Progress(off+int64(len(p)), size)
		return nil
	})
	return err == nil
}

// run repeats attempts until the file is whole. One that gains bytes renews the allowance of tries.
func (d *download) run(ctx context.Context) error {
	for whole := false; !whole; {
		err := d.retry.or(fetchRetries).run(ctx, func() error {
			restarts, before := d.restarts, d.partial.length
			err := d.attempt(ctx)
			if _, permanent := errors.AsType[*backoff.PermanentError](err); err == nil || permanent || ctx.Err() != nil {
				whole = err == nil
				return err
			}
			d.Logger.Warn("the download stopped", "url", d.name, "bytes", d.partial.length, "cause", err.Error())
			if d.partial.length > before || d.restarts > restarts {
				return nil
			}
			return err
		})
		if err != nil && d.partial.length > 0 {
			return fmt.Errorf("%s: %w (%d bytes are kept, and the same command resumes)", d.name, err, d.partial.length)
		} else if err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
	}
	return nil
}

// attempt makes one request, and returns nil if the file is then whole.
func (d *download) attempt(ctx context.Context) error {
	header, known := http.Header{}, d.partial.remote
	// Without a validator, only the checksum would show that two files had been joined.
	resuming := d.partial.length > 0 && (known.Validator != "" || d.SHA512 != "")
	if resuming {
		header.Set("Range", fmt.Sprintf("bytes=%d-", d.partial.length))
		if known.Validator != "" {
			header.Set("If-Range", known.Validator)
		}
	}
	response, err := get(ctx, d.HTTPClient, d.url, header)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code == http.StatusOK:
		return d.begin(response)
	case resuming && code == http.StatusPartialContent:
		start, size, ok := contentRange(response)
		sameSize := size < 0 || known.Size < 0 || size == known.Size
		if ok && start <= d.partial.length && sameSize && (known.Validator == "" || hasValidator(response.Header, known.Validator)) {
			// Some caches start at a block boundary before the byte that was asked for.
			if _, err := io.CopyN(io.Discard, response.Body, d.partial.length-start); err != nil {
				return err
			}
			return d.receive(response.Body, max(size, known.Size))
		}
	case resuming && code == http.StatusRequestedRangeNotSatisfiable:
		if size := strings.TrimPrefix(response.Header.Get("Content-Range"), "bytes */"); size == fmt.Sprint(d.partial.length) {
			return d.checkLength(d.partial.length)
		}
	default:
		return statusError(response)
	}
	if err := d.startOver(remoteFile{}); err != nil {
		return err
	}
	return errors.New("the file has changed on the server")
}

// begin takes a whole file. What was there stays until the new one has shown itself an ISO.
func (d *download) begin(response *http.Response) error {
	head, err := io.ReadAll(io.LimitReader(response.Body, iso.PrimaryOffset+iso.SectorSize))
	if err != nil {
		return err
	}
	volume, err := iso.ParseHead(head)
	if err != nil {
		return backoff.Permanent(err)
	}
	remote := remoteFile{URL: d.name, Validator: validatorOf(response.Header), Size: response.ContentLength, VolumeSize: volume.Size}
	if remote.Size >= 0 && remote.Size < remote.VolumeSize {
		return backoff.Permanent(shortOnServer(remote.Size, remote.VolumeSize))
	}
	if err := d.partial.requireSpace(max(remote.Size, remote.VolumeSize)); err != nil {
		return backoff.Permanent(err)
	}
	if err := d.startOver(remote); err != nil {
		return err
	}
	return d.receive(io.MultiReader(bytes.NewReader(head), response.Body), remote.Size)
}

func (d *download) startOver(remote remoteFile) error {
	if d.partial.length > 0 {
		if d.restarts++; d.restarts > maxRestarts {
			return backoff.Permanent(fmt.Errorf("started over %d times, as the file keeps changing or the server cannot resume; try another server", maxRestarts))
		}
		d.Logger.Warn("starting over: the file has changed, or the server cannot resume", "url", d.name)
	}
	if err := d.partial.restart(remote); err != nil {
		return backoff.Permanent(err)
	}
	return nil
}

// receive appends body to the file, which is to have size bytes, or -1 if the server does not say.
func (d *download) receive(body io.Reader, size int64) error {
	total := max(size, d.partial.remote.VolumeSize)
	if err := d.partial.requireSpace(total); err != nil {
		return backoff.Permanent(err)
	}
	buffer := make([]byte, hashBuffer)
	for {
		n, err := body.Read(buffer)
		d.transferred += int64(n)
		if err := d.partial.append(buffer[:n]); err != nil {
			return backoff.Permanent(err)
		}
		d.Progress(d.partial.length, max(total, d.partial.length))
		if err == io.EOF {
			return d.checkLength(size)
		} else if err != nil {
			return err
		}
	}
}

// checkLength tells the end of the file from a connection that closed, which look alike when
// the server sends no length.
func (d *download) checkLength(size int64) error {
	length, volumeSize := d.partial.length, d.partial.remote.VolumeSize
	switch {
	case size >= 0 && size < volumeSize:
		return backoff.Permanent(shortOnServer(size, volumeSize))
	case length < max(size, volumeSize):
		return fmt.Errorf("the server stopped after %d of %d bytes", length, max(size, volumeSize))
	}
	return nil
}

func shortOnServer(has, needs int64) error {
	return fmt.Errorf("%w on the server: has %d bytes, needs %d; replace it there", ErrTruncated, has, needs)
}
