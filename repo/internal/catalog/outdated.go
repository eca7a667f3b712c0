package catalog

import (
	"cmp"
	"io"
	"regexp"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

// revision counts the changes to what Build takes from an archive. Revision 0 took only the
// images for one architecture, and gave an empty layer a blob of no bytes.
const revision = 1

// maxUnusedBytes bounds what Dropped reads. An archive's own lists take a few hundred KiB.
const maxUnusedBytes = 32 << 20

// Unpullable reports whether an earlier revision gave an image a layer that containerd refuses.
func (c Catalog) Unpullable() bool {
	for _, image := range c.Images {
		for _, layer := range image.Layers {
			if layer.Blob.Size == 0 {
				return true
			}
		}
	}
	return false
}

// attachmentMarks are found in a referrer's manifest, and in a haul's entry for a signature.
var attachmentMarks = regexp.MustCompile(`"subject"|/(sigs|atts|sboms)"`)

// Dropped reports whether an earlier revision may have left out an artifact, without reading the
// archive again. One with a name of its own became a fault. Any other left its mark among the
// bytes that no blob uses, because every JSON file was copied to the cache.
func (c Catalog) Dropped(cache *io.SectionReader) (bool, error) {
	if c.Revision >= revision {
		return false, nil
	}
	if len(c.Faults) > 0 {
		return true, nil
	}
	used := []splice.Span{{Offset: cache.Size()}}
	for _, entry := range c.Blobs {
		for _, span := range entry.Spans {
			if span.Cached {
				used = append(used, span)
			}
		}
	}
	slices.SortFunc(used, func(a, b splice.Span) int { return cmp.Compare(a.Offset, b.Offset) })
	var unused []io.Reader
	end := int64(0)
	for _, span := range used {
		unused = append(unused, io.NewSectionReader(cache, end, max(span.Offset-end, 0)))
		end = max(end, span.Offset+span.Length)
	}
	text, err := io.ReadAll(io.LimitReader(io.MultiReader(unused...), maxUnusedBytes))
	return len(text) == maxUnusedBytes || attachmentMarks.Match(text), err
}
