package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// mirrorTimeout is how long a mirror that is ready may fail to answer.
	mirrorTimeout = 15 * time.Second
	// startPatience is how long a mirror that has just started may hash its ISO, or index without progress.
	startPatience = 2 * time.Minute
)

var (
	errNoRelease = errors.New("the mirror did not give its release; see the check mirror")
	errNoImages  = errors.New("the mirror did not give the release's images; see the check mirror")
	errMismatch  = errors.New("the mirror's ISO has the wrong checksum")
)

// Mirror says how to reach an isotool serve. With Options.OnNodes, the nodes use the same address.
type Mirror struct {
	URL string
	// CAFile names a file of authorities to trust besides the system's.
	CAFile             string
	Username, Password string
}

// served is what a mirror has answered. Each part is nil if the mirror failed before giving it.
type served struct {
	client  *repo.Client
	status  *api.Status
	release *api.Release
	wanted  *preload.Wanted
	// err is the first failure.
	err error
}

func (c *checker) readMirror(ctx context.Context) served {
	var s served
	if s.client, s.err = nodejob.Mirror(*c.options.Mirror).Client(); s.err != nil {
		return s
	}
	s.client.Patience = startPatience
	s.client.OnRetry = func(cause error) { c.progress("waiting for the mirror: " + cause.Error()) }
	s.err = s.read(ctx)
	s.client.Patience = mirrorTimeout
	return s
}

// read asks for the status first, since that tells a lasting fault from a mirror that is starting.
func (s *served) read(ctx context.Context) error {
	if err := s.readStatus(ctx); err != nil {
		return err
	}
	if !s.status.FilesReady {
		waited := s.client.WaitReady(ctx)
		if err := cmp.Or(s.readStatus(ctx), waited); err != nil {
			return err
		}
	}
	release, err := s.client.Release(ctx)
	if err != nil {
		return err
	}
	s.release = &release
	images, err := s.client.Images(ctx)
	if err != nil {
		return err
	}
	wanted, err := preload.WantedImages(release, images)
	if err = cmp.Or(err, wanted.Err()); err != nil {
		return err
	}
	s.wanted = &wanted
	// Only now does the status show every archive that could not be indexed.
	return s.readStatus(ctx)
}

func (s *served) readStatus(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, mirrorTimeout)
	defer cancel()
	status, err := s.client.Status(ctx)
	if err != nil {
		return err
	}
	if status.Checksum.State == "" {
		return fmt.Errorf("%s %w", s.client.URL(), repo.ErrNotRepo)
	}
	s.status = &status
	switch {
	case status.Checksum.State == api.ChecksumMismatch:
		return errMismatch
	case status.Source.Error != "":
		return fmt.Errorf("the mirror cannot read its ISO: %s", status.Source.Error)
	}
	return nil
}

// mirror fails unless the mirror serves every image and archive that a node needs.
func (c *checker) mirror(ctx context.Context) Check {
	const replace = "check the ISO with `isotool verify`, and serve a whole one"
	s := c.served()
	switch {
	case s.status == nil:
		return finding.Failed(s.err.Error(), cmp.Or(c.advise(s.err), "check that `isotool serve` runs at that address"))
	case errors.Is(s.err, preload.ErrNetInstall):
		return finding.Failed("the mirror's ISO is a net-install ISO, which holds none of the release's images", "serve the full ISO")
	case errors.Is(s.err, preload.ErrIncompleteRelease), errors.Is(s.err, preload.ErrEmptyList), errors.Is(s.err, errMismatch):
		return finding.Failed(s.err.Error(), replace)
	case s.err != nil:
		return finding.Failed(s.err.Error(), "read the mirror's log, and run this again once it is ready")
	}
	for _, archive := range s.status.Archives {
		if archive.State == api.IndexFailed {
			return finding.Failed(fmt.Sprintf("the mirror cannot read %s: %s", archive.Path, archive.Error), replace, archive.Path)
		}
	}
	whole := fmt.Sprintf("%s serves %s, with all %s that a node needs", s.client.URL(), s.release.Version(), english.Plural(len(s.wanted.Images), "image", ""))
	switch offered, err := s.offersProgram(ctx); {
	case err != nil:
		return finding.Unreadable(fmt.Errorf("%s, but did not list its builds of isotool: %w", whole, err))
	case !offered:
		return finding.Warned(whole+", but has no isotool for the nodes, so staging will not work",
			"start `isotool serve` with --program and a Linux build for the nodes' architecture")
	}
	return finding.Passed("%s", whole)
}

func (s served) offersProgram(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, mirrorTimeout)
	defer cancel()
	offered, err := s.client.Programs(ctx)
	// A mirror that is too old to offer any has no such route.
	if status, refused := errors.AsType[*repo.StatusError](err); refused && status.Code == http.StatusNotFound {
		return false, nil
	}
	arch := s.release.Architecture
	return slices.ContainsFunc(offered.Programs, func(p api.Program) bool { return p.OS == "linux" && (arch == "" || p.Architecture == arch) }), err
}

// isoChecksum passes only an ISO that has matched a sum which the mirror was given.
func (c *checker) isoChecksum(context.Context) Check {
	const giveSum = "start `isotool serve` with --sha512 and the release's published sum"
	s := c.served()
	if s.status == nil {
		return finding.Unreadable(errNoRelease)
	}
	switch sum := s.status.Checksum; {
	case sum.State == api.ChecksumVerified:
		return finding.Passed("the ISO has the SHA-512 that the mirror was told to expect")
	case sum.State == api.ChecksumMismatch:
		return finding.Failed(fmt.Sprintf("the ISO's SHA-512 is %s, but %s was expected", sum.Actual, sum.Expected), "download the ISO again")
	case sum.Expected != "":
		return finding.Unreadable(errors.New("the mirror has not finished hashing the ISO; run this again when it has"))
	case sum.BytesTotal == 0:
		return finding.Warned("the mirror serves a directory, which has no checksum, and no ISO for Harvester to download", "serve the ISO itself")
	}
	return finding.Warned("the ISO was not compared with a published checksum", giveSum)
}
