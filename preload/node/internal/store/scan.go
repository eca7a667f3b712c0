//go:build linux

package store

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"sync"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/pin"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// readers is the number of small requests that a scan has in flight.
const readers = 8

// State is what containerd held when it was scanned.
type State struct {
	preload.Inventory
	// Records has containerd's record for each name in Images.
	Records map[string]images.Image
	// BlobLabels has the labels of each blob.
	BlobLabels map[digest.Digest]map[string]string

	store      *Store
	byTarget   map[digest.Digest]*preload.NodeImage
	blobInfo   map[digest.Digest]content.Info
	snapshots  map[string]snapshots.Info
	containers []containers.Container

	// mu guards Damaged while blobs are read.
	mu sync.Mutex
}

// Scan lists what containerd holds. containerd answers from its database alone, so Scan also
// reads the last byte of each layer that the wanted images could use, to prove that it is on disk.
func (s *Store) Scan(ctx context.Context, wanted []api.Image) (*State, error) {
	state := &State{
		Inventory: preload.Inventory{
			Images: map[string]preload.NodeImage{}, Blobs: map[digest.Digest]int64{},
			Partial: map[digest.Digest]int64{}, Unpacked: map[digest.Digest]bool{}, Damaged: map[digest.Digest]bool{},
		},
		Records: map[string]images.Image{}, store: s, blobInfo: map[digest.Digest]content.Info{},
		snapshots: map[string]snapshots.Info{}, BlobLabels: map[digest.Digest]map[string]string{},
	}
	for _, read := range []func(context.Context) error{state.listImages, state.listContent, state.resolveImages, state.listSnapshots, state.listContainers} {
		if err := read(ctx); err != nil {
			return nil, s.wrap("listing what it holds", err)
		}
	}
	if err := state.probeLayers(ctx, wanted); err != nil {
		return nil, s.wrap("reading a layer", err)
	}
	state.dropDamaged()
	return state, nil
}

func (s *State) dropDamaged() {
	for blob := range s.Damaged {
		delete(s.Blobs, blob)
	}
}

// DiscardDamaged deletes the damaged blobs of the wanted images, since containerd would refuse
// their replacements as duplicates, and returns them. Other damage is left alone: with a manifest
// would go the sound layers of an image that nobody is going to load again.
func (s *Store) DiscardDamaged(ctx context.Context, state *State, wanted []api.Image) (map[digest.Digest]bool, error) {
	damaged := state.layersFor(wanted)
	for _, image := range wanted {
		damaged[image.Config.Digest], damaged[image.Manifest.Digest], damaged[image.OriginalManifest.Digest] = true, true, true
		damaged[state.Images[image.Name].Target.Digest], damaged[state.Images[image.ID.String()].Target.Digest] = true, true
	}
	maps.DeleteFunc(damaged, func(blob digest.Digest, _ bool) bool { return !state.Damaged[blob] })
	if len(damaged) == 0 {
		return damaged, nil
	}
	for blob := range damaged {
		if err := s.content.Delete(ctx, blob); err != nil && !errdefs.IsNotFound(err) {
			return nil, s.wrap("discarding "+blob.String(), err)
		}
	}
	return damaged, s.CollectGarbage(ctx)
}

func (s *State) listImages(ctx context.Context) error {
	records, err := s.store.images.List(ctx)
	for _, record := range records {
		s.Records[record.Name] = record
	}
	return err
}

func (s *State) listContent(ctx context.Context) error {
	// A containerd that was killed can leave an ingest that makes this listing fail. The error
	// is ignored: the offsets only refine the plan, and the next write restarts that ingest.
	statuses, _ := s.store.content.ListStatuses(ctx)
	for _, status := range statuses {
		if blob, ours := strings.CutPrefix(status.Ref, ingestPrefix); ours {
			s.Partial[digest.Digest(blob)] = status.Offset
		}
	}
	return s.store.content.Walk(ctx, func(info content.Info) error {
		s.blobInfo[info.Digest], s.Blobs[info.Digest], s.BlobLabels[info.Digest] = info, info.Size, info.Labels
		return nil
	})
}

func (s *State) resolveImages(ctx context.Context) error {
	s.byTarget = map[digest.Digest]*preload.NodeImage{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for _, record := range s.Records {
		if s.byTarget[record.Target.Digest] == nil {
			image := &preload.NodeImage{}
			s.byTarget[record.Target.Digest] = image
			group.Go(func() error { return s.resolve(ctx, record.Target, image) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for name, record := range s.Records {
		image := *s.byTarget[record.Target.Digest]
		image.Name, image.Target = name, record.Target
		s.Images[name] = withPins(image, record)
	}
	return nil
}

func withPins(image preload.NodeImage, record images.Image) preload.NodeImage {
	image.PinnedByOthers, image.PinnedByUs = pin.ByOthers(record.Labels), record.Labels[pin.OurLabel] != ""
	return image
}

func (s *State) listSnapshots(ctx context.Context) error {
	err := s.store.client.SnapshotService(s.store.snapshotter).Walk(ctx, func(_ context.Context, info snapshots.Info) error {
		s.snapshots[info.Name], s.Unpacked[digest.Digest(info.Name)] = info, true
		return nil
	})
	// A snapshotter that is not loaded has no snapshots.
	if errdefs.IsInvalidArgument(err) || errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

func (s *State) listContainers(ctx context.Context) (err error) {
	s.containers, err = s.store.client.ContainerService().List(ctx)
	for _, record := range s.containers {
		container := preload.Container{Name: record.ID, Image: record.Image, ImageID: criImageID(record)}
		if pod := record.Labels["io.kubernetes.pod.name"]; pod != "" {
			container.Name = "of pod " + record.Labels["io.kubernetes.pod.namespace"] + "/" + pod
		}
		s.Containers = append(s.Containers, container)
	}
	return err
}

// criImageID returns the ID that CRI recorded for a container. It stays right when a tag is moved.
func criImageID(container containers.Container) digest.Digest {
	extension := container.Extensions["io.cri-containerd.container.metadata"]
	var noted struct {
		Metadata struct{ ImageRef digest.Digest }
	}
	if extension == nil || json.Unmarshal(extension.GetValue(), &noted) != nil {
		return ""
	}
	return noted.Metadata.ImageRef
}

// layersFor returns every blob that can hold a layer of the wanted images, in any compression.
func (s *State) layersFor(wanted []api.Image) map[digest.Digest]bool {
	diffIDs, blobs := map[digest.Digest]bool{}, map[digest.Digest]bool{}
	for _, image := range wanted {
		for _, layer := range image.Layers {
			diffIDs[layer.DiffID], blobs[layer.Blob.Digest], blobs[layer.Original.Digest] = true, true, true
		}
	}
	for _, image := range s.Images {
		for i, diffID := range image.DiffIDs {
			if diffIDs[diffID] {
				blobs[image.Layers[i].Digest] = true
			}
		}
	}
	return blobs
}

func (s *State) probeLayers(ctx context.Context, wanted []api.Image) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for blob := range s.layersFor(wanted) {
		if size := s.Blobs[blob]; size > 0 {
			group.Go(func() error {
				_, err := s.readBlob(ctx, blob, make([]byte, 1), size-1)
				return err
			})
		}
	}
	return group.Wait()
}

// readBlob fills buffer from a blob. If the blob's file is gone or short it notes the damage
// and returns false.
func (s *State) readBlob(ctx context.Context, blob digest.Digest, buffer []byte, offset int64) (bool, error) {
	reader, err := s.store.content.ReaderAt(ctx, ocispec.Descriptor{Digest: blob})
	if err == nil {
		defer reader.Close()
		_, err = reader.ReadAt(buffer, offset)
	}
	if err = nativeError(err); isGoneOrShort(err) {
		s.noteDamage(blob)
		return false, nil
	}
	return err == nil, err
}

func (s *State) noteDamage(blob digest.Digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Damaged[blob] = true
}
