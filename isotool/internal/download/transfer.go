package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/throttle"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

// maxRestarts bounds how often one download starts over.
const maxRestarts = 4

var errCannotResume = errors.New("the server cannot resume")

// transfer fills a partial download from its URL.
type transfer struct {
	Options
	url, name   string
	partial     *partial
	throttle    throttle.Limit
	transferred int64
}

// run completes the file. httpio.Reader deals with broken connections; run starts over when the
// bytes on disk cannot be continued.
func (t *transfer) run(ctx context.Context) error {
	attempt := t.start
	if t.partial.length > 0 {
		attempt = t.resume
	}
	for restarts := 0; ; restarts++ {
		err := attempt(ctx)
		if !mustStartOver(err) {
			return err
		}
		if restarts == maxRestarts {
			return fmt.Errorf("started over %d times, as the file keeps changing or the server cannot resume; try another server", maxRestarts)
		}
		t.Logger.Warn("starting over: the file has changed, or the server cannot resume", "url", t.name)
		attempt = t.start
	}
}

func mustStartOver(err error) bool {
	if status, ok := errors.AsType[*httpio.StatusError](err); ok {
		return status.Code == http.StatusRequestedRangeNotSatisfiable
	}
	return errors.Is(err, errCannotResume) || errors.Is(err, httpio.ErrChanged) || errors.Is(err, httpio.ErrWrongRange)
}

// start downloads from the first byte. The bytes on disk are kept until the answer has proved to
// be an ISO that fits, so that a login page does not cost the progress made.
func (t *transfer) start(ctx context.Context) error {
	reader, err := t.open(ctx, 0, httpio.Version{})
	if err != nil {
		return err
	}
	defer reader.Close()
	head, err := io.ReadAll(io.LimitReader(t.throttle.Reader(ctx, reader), iso.HeadSize))
	if err != nil {
		return err
	}
	volume, err := iso.ParseHead(head)
	if err != nil {
		return err
	}
	version := reader.Version()
	remote := remoteFile{URL: t.name, Validator: version.Validator, Size: cmp.Or(version.Size, -1), VolumeSize: volume.Size}
	if err := t.checkSize(remote.Size, remote.VolumeSize); err != nil {
		return err
	}
	if err := t.partial.restart(remote); err != nil {
		return err
	}
	if err := t.store(head); err != nil {
		return err
	}
	return t.receive(ctx, reader)
}

// resume continues after the bytes that an earlier download left.
func (t *transfer) resume(ctx context.Context) error {
	known := t.partial.remote
	if !t.wouldNoticeChange(known.Validator) {
		return errCannotResume
	}
	reader, err := t.open(ctx, t.partial.length, httpio.Version{Validator: known.Validator, Size: known.Size})
	if err != nil {
		return err
	}
	defer reader.Close()
	if err := t.checkSize(reader.Version().Size, known.VolumeSize); err != nil {
		return err
	}
	return t.receive(ctx, reader)
}

// wouldNoticeChange reports whether joining parts of two different files would be detected.
func (t *transfer) wouldNoticeChange(validator string) bool { return validator != "" || t.SHA512 != "" }

func (t *transfer) open(ctx context.Context, offset int64, version httpio.Version) (*httpio.Reader, error) {
	reader, err := httpio.Open(ctx, httpio.Request{
		Client: t.Client, URL: t.url, Offset: offset, Version: version, Limits: t.Limits,
		OnRetry: func(cause error) {
			t.Logger.Warn("the download stopped", "url", t.name, "bytes", t.partial.length, "cause", cause.Error())
		},
		// A whole file in place of the rest may be a new one, and starting over transfers no more.
		Accept: func(response *http.Response, offset int64) error {
			if offset > 0 && (response.StatusCode == http.StatusOK || !t.wouldNoticeChange(version.Validator)) {
				return httpio.Permanent(errCannotResume)
			}
			return nil
		},
	})
	if err == nil {
		version = reader.Version() // Accept needs the validator of the first answer.
	}
	return reader, err
}

// checkSize refuses a file that is shorter than its ISO declares, or too large for the disk. A
// size of 0 or less is unknown.
func (t *transfer) checkSize(size, volumeSize int64) error {
	if size > 0 && size < volumeSize {
		return fmt.Errorf("%w on the server: has %d bytes, needs %d; replace it there", iso.ErrTruncated, size, volumeSize)
	}
	return cmp.Or(t.partial.checkCount(max(size, volumeSize)), t.partial.requireSpace(max(size, volumeSize)))
}

// receive appends the rest of the file.
func (t *transfer) receive(ctx context.Context, reader *httpio.Reader) error {
	volumeSize := t.partial.remote.VolumeSize
	reader.ExpectAtLeast(volumeSize)
	buffer, body := make([]byte, bufferSize), t.throttle.Reader(ctx, reader)
	for {
		n, readErr := body.Read(buffer)
		if err := t.store(buffer[:n]); err != nil {
			return err
		}
		t.Progress(t.partial.length, max(reader.Version().Size, volumeSize, t.partial.length))
		if errors.Is(readErr, io.EOF) {
			// A server may tell the size only when it is asked for the rest.
			return t.checkSize(t.partial.length, volumeSize)
		} else if readErr != nil {
			return readErr
		}
	}
}

func (t *transfer) store(data []byte) error {
	t.transferred += int64(len(data))
	return t.partial.append(data)
}
