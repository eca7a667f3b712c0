//go:build linux

package node

import (
	"context"
	"encoding/json"
	"errors"
	"io"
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
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// readers is the number of small requests that a survey has in flight.
const readers = 8

// survey is a preload.Inventory with the records behind it.
type survey struct {
	preload.Inventory
	node       *Node
	records    map[string]images.Image
	blobs      map[digest.Digest]content.Info
	snapshots  map[string]snapshots.Info
	containers []containers.Container

	mu sync.Mutex
	// damaged holds the blobs that containerd lists and cannot give back.
	damaged map[digest.Digest]bool
}

// survey takes stock of the node. It also proves that the layers which the wanted images
// could use are on the disk in full, since containerd answers from its database alone.
func (n *Node) survey(ctx context.Context, wanted []api.Image) (*survey, error) {
	s := &survey{
		Inventory: preload.Inventory{
			Images: map[string]preload.NodeImage{}, Blobs: map[digest.Digest]int64{},
			Partial: map[digest.Digest]int64{}, Unpacked: map[digest.Digest]bool{},
		},
		node: n, records: map[string]images.Image{}, blobs: map[digest.Digest]content.Info{},
		snapshots: map[string]snapshots.Info{}, damaged: map[digest.Digest]bool{},
	}
	for _, read := range []func(context.Context) error{s.listImages, s.listContent, s.resolveImages, s.listSnapshots, s.listContainers} {
		if err := read(ctx); err != nil {
			return nil, n.failed("listing what it holds", err)
		}
	}
	if err := s.probeLayers(ctx, wanted); err != nil {
		return nil, n.failed("reading a layer", err)
	}
	for blob := range s.damaged {
		delete(s.Blobs, blob)
	}
	return s, nil
}

func (s *survey) listImages(ctx context.Context) error {
	records, err := s.node.images.List(ctx)
	for _, record := range records {
		s.records[record.Name] = record
	}
	return err
}

func (s *survey) listContent(ctx context.Context) error {
	// A containerd that was killed can leave an ingest that fails this listing. The
	// figures only make the plan more exact, and the write that follows starts it afresh.
	statuses, _ := s.node.content.ListStatuses(ctx)
	for _, status := range statuses {
		if blob, ours := strings.CutPrefix(status.Ref, ingestPrefix); ours {
			s.Partial[digest.Digest(blob)] = status.Offset
		}
	}
	return s.node.content.Walk(ctx, func(info content.Info) error {
		s.blobs[info.Digest], s.Blobs[info.Digest] = info, info.Size
		return nil
	})
}

func (s *survey) resolveImages(ctx context.Context) error {
	byTarget := map[digest.Digest]*preload.NodeImage{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for _, record := range s.records {
		if byTarget[record.Target.Digest] == nil {
			image := &preload.NodeImage{}
			byTarget[record.Target.Digest] = image
			group.Go(func() error { return s.resolve(ctx, record.Target, image) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for name, record := range s.records {
		image := *byTarget[record.Target.Digest]
		image.Name, image.Target, image.PinnedByOthers = name, record.Target, pinnedByOthers(record.Labels)
		s.Images[name] = image
	}
	return nil
}

func (s *survey) listSnapshots(ctx context.Context) error {
	err := s.node.client.SnapshotService(s.node.config.Snapshotter).Walk(ctx, func(_ context.Context, info snapshots.Info) error {
		s.snapshots[info.Name], s.Unpacked[digest.Digest(info.Name)] = info, true
		return nil
	})
	// A snapshotter that is not loaded has no snapshots.
	if errdefs.IsInvalidArgument(err) || errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

func (s *survey) listContainers(ctx context.Context) (err error) {
	s.containers, err = s.node.client.ContainerService().List(ctx)
	for _, record := range s.containers {
		container := preload.Container{Name: record.ID, Image: record.Image, ImageID: criImageID(record)}
		if pod := record.Labels["io.kubernetes.pod.name"]; pod != "" {
			container.Name = "of pod " + record.Labels["io.kubernetes.pod.namespace"] + "/" + pod
		}
		s.Containers = append(s.Containers, container)
	}
	return err
}

// criImageID returns the ID that CRI noted for a container, which outlasts a moved tag.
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

func (s *survey) probeLayers(ctx context.Context, wanted []api.Image) error {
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
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for blob := range blobs {
		if size := s.Blobs[blob]; size > 0 {
			group.Go(func() error {
				_, err := s.read(ctx, blob, make([]byte, 1), size-1)
				return err
			})
		}
	}
	return group.Wait()
}

// read fills buffer from a blob. If the blob's file is gone or short it notes the damage
// and returns false.
func (s *survey) read(ctx context.Context, blob digest.Digest, buffer []byte, offset int64) (bool, error) {
	reader, err := s.node.content.ReaderAt(ctx, ocispec.Descriptor{Digest: blob})
	if err == nil {
		defer reader.Close()
		_, err = reader.ReadAt(buffer, offset)
	}
	if err = nativeError(err); errdefs.IsNotFound(err) || errdefs.IsOutOfRange(err) || errors.Is(err, io.EOF) {
		s.noteDamage(blob)
		return false, nil
	}
	return err == nil, err
}

func (s *survey) noteDamage(blob digest.Digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damaged[blob] = true
}
