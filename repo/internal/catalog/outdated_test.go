package catalog

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestAnAttachmentThatLeftNoFaultCountsAsDropped(t *testing.T) {
	for kind, dropped := range map[string]bool{"none": false, "referrer": true, "signature": true} {
		l := ocilayout.New(t)
		image := l.Name(second.Name, l.Image("amd64", base), "kind", "dev.hauler/image")
		attachment := image
		switch kind {
		case "referrer":
			attachment = l.Name("", l.Artifact("example/sbom", &image, []byte("sbom")))
		case "signature":
			_, attachment = l.Signature(image)
			l.Name(second.Name, attachment, "kind", "dev.hauler/sigs")
		}
		cache := &memoryCache{}
		built, err := Build(t.Context(), bytes.NewReader(repotest.Tar(l.Files()...)), cache, "amd64")
		require.NoError(t, err)
		// The first revision stored the same bytes, and had no entry for the attachment.
		built.Revision = 0
		delete(built.Blobs, attachment.Digest)
		got, err := built.Dropped(io.NewSectionReader(cache, 0, int64(len(*cache))))
		require.NoError(t, err)
		assert.Equal(t, dropped, got, kind)
	}
}
