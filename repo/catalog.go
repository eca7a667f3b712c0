package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

var (
	// ErrUnknown marks a name or digest that the catalog does not have.
	ErrUnknown = errors.New("not in this repo")
	// ErrIndexing means that the context ended while a needed archive was being indexed.
	ErrIndexing = errors.New("still being indexed")
)

// Catalog is the images of some archives. It is safe for concurrent use.
//
// A lookup starts indexing if need be, moves the archive that it needs to the front, and
// waits for it as long as its context allows.
type Catalog struct {
	indexer  *Indexer
	archives []*archive
}

// Join returns a catalog of c's images and those of others from the same Indexer. Where
// a name is in several, the first wins.
func (c *Catalog) Join(others ...*Catalog) *Catalog {
	joined := &Catalog{indexer: c.indexer, archives: slices.Clone(c.archives)}
	for _, other := range others {
		joined.archives = append(joined.archives, other.filter(func(a *archive) bool { return !slices.Contains(joined.archives, a) })...)
	}
	return joined
}

// Start begins indexing in the background, unless it has begun.
func (c *Catalog) Start() {
	c.indexer.mu.Lock()
	defer c.indexer.mu.Unlock()
	c.indexer.start(c.archives)
}

// Wait returns once every archive is indexed or has failed. The error joins an
// *ArchiveError for each that failed; the others can be used all the same.
func (c *Catalog) Wait(ctx context.Context) error {
	c.Start()
	var failures []error
	err := c.indexer.await(ctx, func() bool {
		failures = nil
		for _, a := range c.archives {
			if !a.settled() {
				return false
			}
			if a.failure != nil {
				failures = append(failures, a.failure)
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	return errors.Join(failures...)
}

// Status reports on each archive.
func (c *Catalog) Status() []api.ArchiveStatus {
	c.indexer.mu.Lock()
	defer c.indexer.mu.Unlock()
	statuses := make([]api.ArchiveStatus, len(c.archives))
	for i, a := range c.archives {
		statuses[i] = api.ArchiveStatus{Path: a.Path, Group: a.Group, State: a.state, BytesDone: min(a.bytesDone.Load(), a.Size), Size: a.Size, Damage: a.damage()}
		if a.pack != nil {
			statuses[i].CacheBytes = a.pack.Size()
		}
		if a.failure != nil {
			statuses[i].Error = a.failure.Error()
		}
	}
	return statuses
}

// Warnings names what the archives that are indexed so far hold and no node can use: images
// without a name, and images for another architecture.
func (c *Catalog) Warnings() []string {
	c.indexer.mu.Lock()
	defer c.indexer.mu.Unlock()
	var warnings []string
	for _, a := range c.archives {
		if a.pack != nil {
			warnings = append(warnings, a.warnings(a.pack)...)
		}
	}
	return warnings
}

// LostFiles returns an error for each indexed extra that has been written to since, and for each
// indexed archive that is gone from a directory. Their manifests are still answered from the
// cache, but their layers are not. For an ISO, see [isotool.Source.Check].
func (c *Catalog) LostFiles() (lost []error) {
	c.indexer.mu.Lock()
	indexed := c.filter(func(a *archive) bool { return a.pack != nil })
	c.indexer.mu.Unlock()
	for _, a := range indexed {
		if err := a.input.Check(); err != nil {
			lost = append(lost, err)
		}
	}
	return lost
}

// Progress returns how many bytes of the archives have been dealt with, and their total.
func (c *Catalog) Progress() (done, total int64) {
	for _, status := range c.Status() {
		if status.State == api.IndexFailed {
			status.BytesDone = status.Size
		}
		done, total = done+status.BytesDone, total+status.Size
	}
	return done, total
}

// Images returns the images and artifacts known so far, without waiting.
func (c *Catalog) Images() api.Images {
	c.indexer.mu.Lock()
	defer c.indexer.mu.Unlock()
	result := api.Images{Complete: true, Images: []api.Image{}, Unavailable: []api.UnavailableImage{}}
	holders := map[string][]*archive{}
	for _, a := range c.archives {
		result.Complete = result.Complete && a.settled()
		for _, name := range a.names.Load().all {
			holders[name] = append(holders[name], a)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(holders)) {
		found, from, err := firstWhole(holders[name], name)
		switch {
		case err != nil:
			result.Unavailable = append(result.Unavailable, api.UnavailableImage{
				Name: name, Group: from.Group, Archive: from.Path, Pending: errors.Is(err, ErrIndexing), Reason: err.Error(),
			})
		case found.isImage():
			result.Images = append(result.Images, found.image)
		default:
			result.Artifacts = append(result.Artifacts, api.Artifact{Name: name, Archive: from.Path, Manifest: found.verbatim})
		}
	}
	return result
}

// Image returns the image with a full name. The errors are ErrUnknown, which comes at once,
// ErrIndexing and *ArchiveError. An artifact is an ErrUnknown too; see Verbatim.
func (c *Catalog) Image(ctx context.Context, name string) (api.Image, error) {
	found, err := c.find(ctx, name)
	if err == nil && !found.isImage() {
		err = fmt.Errorf("%s is an artifact, and an image of that name is %w", name, ErrUnknown)
	}
	return found.image, err
}

// entry is what a name stands for: an image, a manifest that is served verbatim, or both.
type entry struct {
	image    api.Image
	verbatim ocispec.Descriptor
}

func (e entry) isImage() bool { return e.image.Name != "" }

func (c *Catalog) find(ctx context.Context, name string) (found entry, err error) {
	named := func(a *archive) bool { return a.names.Load().hasName(name) }
	if len(c.filter(named)) == 0 {
		if err := c.awaitExtras(ctx); err != nil {
			return found, err
		}
	}
	holders := c.filter(named)
	if len(holders) == 0 {
		return found, fmt.Errorf("image %s: %w", name, ErrUnknown)
	}
	c.lookUp(ctx, func() (waitFor []*archive) {
		var from *archive
		if found, from, err = firstWhole(holders, name); errors.Is(err, ErrIndexing) {
			return []*archive{from}
		}
		return nil
	})
	return found, err
}

// firstWhole takes an image from the first archive that can serve it. It does not skip an
// archive that is still being indexed, because the answer must not depend on timing. An image
// for another architecture is taken last, so that a folder of extras may hold both.
func firstWhole(holders []*archive, name string) (entry, *archive, error) {
	first := holders[0]
	var foreign *archive
	for _, a := range holders {
		if !a.mayStandInFor(first) {
			continue
		}
		if !a.settled() {
			return entry{}, a, a.stillIndexing()
		}
		if a.pack == nil {
			continue
		}
		found := a.pack.Serves(name)
		if found && a.fitsNodes(a.pack.Images[name]) {
			return a.entry(name), a, nil
		}
		if found && foreign == nil {
			foreign = a
		}
	}
	if foreign != nil {
		return foreign.entry(name), foreign, nil
	}
	if first.failure != nil {
		return entry{}, first, first.failure
	}
	return entry{}, first, first.imageFault(first.pack, name)
}

func (a *archive) entry(name string) entry {
	found := entry{image: a.pack.Images[name]}
	// An ISO's tags always lead to the image for its architecture, which is all that its nodes need.
	if a.Group == GroupExtra || !found.isImage() {
		found.verbatim = a.pack.Verbatim[name]
	}
	if found.isImage() {
		found.image.Group, found.image.Archive = a.Group, a.Path
	}
	return found
}

// mayStandInFor reports whether a may serve the images of a damaged archive. An extra, an older
// release or another architecture may not, since the same tag can have other content there.
func (a *archive) mayStandInFor(other *archive) bool {
	return a.release == other.release && a.architecture == other.architecture
}

func (a *archive) stillIndexing() error { return fmt.Errorf("%s is %w", a.Path, ErrIndexing) }

// awaitExtras waits for the archives that have no list, since they could hold any name.
func (c *Catalog) awaitExtras(ctx context.Context) (err error) {
	extras := &Catalog{c.indexer, c.filter(func(a *archive) bool { return a.Group == GroupExtra })}
	extras.lookUp(ctx, func() (waitFor []*archive) {
		err = nil
		if waitFor = extras.filter(func(a *archive) bool { return !a.settled() }); len(waitFor) > 0 {
			err = waitFor[0].stillIndexing()
		}
		return waitFor
	})
	return err
}

// lookUp repeats try, under the lock, until it names no archive to wait for or ctx ends.
func (c *Catalog) lookUp(ctx context.Context, try func() (waitFor []*archive)) {
	_ = c.indexer.await(ctx, func() bool { // If ctx ends, try has already set the caller's error.
		waitFor := try()
		for _, a := range waitFor {
			c.indexer.prioritize(a)
		}
		c.indexer.start(c.archives)
		return len(waitFor) == 0
	})
}

func (c *Catalog) filter(keep func(*archive) bool) []*archive {
	return slices.DeleteFunc(slices.Clone(c.archives), func(a *archive) bool { return !keep(a) })
}
