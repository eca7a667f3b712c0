// Package endpoint decides which release is served under which URL prefix, and whether it is
// ready to be served. Each release has an endpoint under /releases/, and the newest one also has
// the endpoint at the root.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/checksum"
)

// Endpoint is one release as it is served under one URL prefix.
type Endpoint struct {
	// Name tells the release apart from the others. It is usually the version.
	Name string
	// Prefix is "/releases/" followed by Name, or empty for the root.
	Prefix string
	// ISOName is the file name under /iso/, or empty if the release is served from a directory.
	ISOName string

	// Release and Checksum are nil at the root of a server that has no release.
	Release  *repo.Release
	Checksum *checksum.Hasher

	// Catalog holds the images of this release and of the extras.
	Catalog *repo.Catalog
	// RegistryCatalog holds the images that the registry serves: those of Members and of the extras.
	RegistryCatalog *repo.Catalog
	// Members are the endpoints whose images and ISOs this one offers. The root offers those of
	// all releases, and any other endpoint only its own.
	Members []*Endpoint

	// ownCatalog holds the images of this release alone.
	ownCatalog *repo.Catalog
	// probed and probedCatalog are Members and RegistryCatalog without the releases on trial. A new
	// ISO must not make a load balancer drop a server that still serves all that it did.
	probed        []*Endpoint
	probedCatalog *repo.Catalog
}

// ErrNoRelease is the state of a server whose folder has no ISO that can be served.
var ErrNoRelease = errors.New("there is no release to serve; /api/v1/status gives the state of each ISO")

// Verified returns nil if the endpoint has a release, and that has passed its checksum.
func (e *Endpoint) Verified() error {
	if e.Release == nil {
		return ErrNoRelease
	}
	return e.Checksum.Err()
}

// FilesReady returns nil if the release has passed its checksum and its source can be read.
func (e *Endpoint) FilesReady(ctx context.Context) error {
	if err := e.Verified(); err != nil {
		return err
	}
	return e.Release.Source().Check(ctx)
}

// MembersVerified returns nil once every member has passed its checksum.
func (e *Endpoint) MembersVerified() error {
	for _, member := range e.Members {
		if err := member.Checksum.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Health is what an endpoint can serve at one moment.
type Health struct {
	// Source is set if the endpoint's own source cannot be read.
	Source error
	// Unreadable has an error for each source or extra of the registry that cannot be read.
	Unreadable []error
	// Registry is nil if a pull of any image would succeed.
	Registry error
}

// Health looks at every file that the registry serves from. It does not start indexing.
func (e *Endpoint) Health(ctx context.Context) (health Health) {
	// The sources are checked in parallel: each check can take half a second, and a Kubernetes
	// probe times out after one.
	sources := make([]error, len(e.probed))
	var checks sync.WaitGroup
	for i, member := range e.probed {
		checks.Go(func() { sources[i] = member.Release.Source().Check(ctx) })
	}
	checks.Wait()
	if e.Release == nil {
		health.Source = ErrNoRelease
	}
	for i, err := range sources {
		if e.probed[i].Release == e.Release {
			health.Source = err
		}
		if err != nil {
			health.Unreadable = append(health.Unreadable, err)
		}
	}
	health.Unreadable = append(health.Unreadable, e.probedCatalog.LostFiles()...)
	health.Registry = errors.Join(e.MembersVerified(), errors.Join(health.Unreadable...), e.registryIndexed())
	health.Registry = cmp.Or(health.Registry, health.Source)
	return health
}

// registryIndexed returns nil once every archive of the registry has been indexed, and yields all its images.
func (e *Endpoint) registryIndexed() error {
	var errs []error
	for _, archive := range e.probedCatalog.Status() {
		switch archive.State {
		case api.IndexReady:
			if archive.Damage != "" {
				errs = append(errs, errors.New(archive.Damage))
			}
		case api.IndexFailed:
			errs = append(errs, errors.New(archive.Error))
		default:
			errs = append(errs, fmt.Errorf("%s is not indexed yet", archive.Path))
		}
	}
	if len(errs) == 0 {
		for _, image := range e.probedCatalog.Images().Unavailable {
			errs = append(errs, errors.New(image.Reason))
		}
	}
	return errors.Join(errs...)
}
