package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const hashRetryPause = 5 * time.Second

var errStillHashing = errors.New("the ISO's checksum is still being checked")

// checksum is an ISO's SHA-512, which is worked out at most once.
type checksum struct {
	expected string

	started   atomic.Bool
	bytesDone atomic.Int64
	// sum and err may be read once done is closed.
	done chan struct{}
	sum  isotool.Sum
	err  error
}

func newChecksum(expected string) *checksum {
	return &checksum{expected: expected, done: make(chan struct{})}
}

func (s *Server) startHashing(site *site) {
	c, source := site.checksum, site.release.Source()
	if c.started.Swap(true) {
		return
	}
	s.background.Go(func() {
		defer close(c.done)
		for {
			c.bytesDone.Store(0)
			c.sum, c.err = source.SHA512(s.ctx, c.expected, func(n int64) { c.bytesDone.Add(n) })
			// With no sum to enforce the server lives on, and the original may yet be put back.
			if !errors.Is(c.err, isotool.ErrRead) || errors.Is(c.err, isotool.ErrChanged) && c.expected != "" {
				break
			}
			s.log.Error("hashing failed and will start again", "error", c.err)
			select {
			case <-s.ctx.Done():
				return
			case <-time.After(hashRetryPause):
			}
		}
		switch {
		case c.expected == "":
		case c.err != nil:
			s.stop(c.err)
		default:
			s.log.Info("the checksum matches", "source", source.Name())
		}
	})
}

// awaitHash waits for the ISO's sum as long as the ISO reads, since hashing tries for ever.
func (s *Server) awaitHash(ctx context.Context, site *site) error {
	for {
		if err := site.release.Source().Check(ctx); err != nil {
			return err
		}
		s.startHashing(site)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-site.checksum.done:
			return site.checksum.err
		case <-time.After(hashRetryPause):
		}
	}
}

func (c *checksum) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// enforce returns nil if no sum is expected, or once the ISO has matched it.
func (c *checksum) enforce() error {
	switch {
	case c.expected == "":
		return nil
	case !c.finished():
		return errStillHashing
	default:
		return c.err
	}
}

func (s *site) checksumStatus() api.ChecksumStatus {
	c := s.checksum
	status := api.ChecksumStatus{State: api.ChecksumUnchecked, Expected: c.expected, BytesDone: c.bytesDone.Load()}
	status.BytesTotal = max(s.release.Source().VolumeSize(), status.BytesDone)
	if !c.finished() {
		if c.started.Load() {
			status.State = api.ChecksumHashing
		}
		return status
	}
	mismatch, mismatched := errors.AsType[*isotool.MismatchError](c.err)
	switch {
	case mismatched:
		status.State, status.Actual = api.ChecksumMismatch, mismatch.Actual
	case c.err != nil:
	case c.expected == "":
		status.State, status.Actual = api.ChecksumComputed, c.sum.Hex
	default:
		status.State, status.Actual = api.ChecksumVerified, c.sum.Hex
	}
	return status
}

// HashProgress returns how many bytes of the ISOs with an expected sum have been hashed,
// and how many there are.
func (s *Server) HashProgress() (done, total int64) {
	for _, site := range s.sites {
		if status := site.checksumStatus(); status.Expected != "" {
			done, total = done+status.BytesDone, total+status.BytesTotal
		}
	}
	return done, total
}

// AwaitChecksums returns nil once every ISO with an expected sum has matched it.
func (s *Server) AwaitChecksums(ctx context.Context) error {
	for _, site := range s.sites {
		if site.checksum.expected == "" {
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-site.checksum.done:
		}
	}
	return s.root.registryVerified()
}
