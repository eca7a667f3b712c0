package preload_test

import (
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/diskspace"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func wanting(images ...api.Image) preload.Wanted { return preload.Wanted{Images: images} }

func TestPlanCountsASharedLayerOnce(t *testing.T) {
	a, b := image("r.io/a:1", "base", "a"), image("r.io/b:1", "base", "b")
	inv := nodeWith()
	inv.Partial = map[digest.Digest]int64{a.Layers[1].Blob.Digest: 400}
	plan := preload.NewPlan(wanting(a, b), inv, false)
	assert.EqualValues(t, 3*zstdSize+4*documentSize-400, plan.BytesToFetch)
	assert.Equal(t, plan.BytesToFetch, plan.BytesToStore)
	manifest, _ := plan.Steps[0].Manifest()
	assert.Equal(t, a.Manifest, manifest)
}

func TestPlanReusesALayerInAnyCompression(t *testing.T) {
	inv := nodeWith(image("r.io/a:1", "plain", "gzipped"))
	gzipped := blob("application/vnd.docker.image.rootfs.diff.tar.gzip", "gzip bytes", 1200)
	inv.Images["r.io/a:1"].Layers[1], inv.Blobs[gzipped.Digest] = gzipped, gzipped.Size
	delete(inv.Blobs, digest.FromString("gzipped"))

	next := image("r.io/a:2", "plain", "gzipped", "new")
	plan := preload.NewPlan(wanting(next), inv, false)
	gzipped.MediaType = ocispec.MediaTypeImageLayerGzip
	assert.Equal(t, []ocispec.Descriptor{next.Layers[0].Original, gzipped, next.Layers[2].Blob}, plan.Steps[0].Layers)
	assert.EqualValues(t, zstdSize+documentSize, plan.BytesToFetch)
	assert.EqualValues(t, 2*zstdSize, plan.BytesReused)
	_, served := plan.Steps[0].Manifest()
	assert.False(t, served)
}

func TestPlanOnlyNamesAnImageThatIsHeldUnderAnotherTag(t *testing.T) {
	old := image("r.io/a:1", "x")
	plan := preload.NewPlan(wanting(image("r.io/a:2", "x")), nodeWith(old), false)
	assert.Equal(t, &old.OriginalManifest, plan.Steps[0].Existing)
	assert.Zero(t, plan.BytesToStore)
}

func TestPlanKeepsRKE2sLayersPlainAndSharesThem(t *testing.T) {
	app, rke2 := image("r.io/app:1", "base", "app"), image("r.io/rke2:1", "base")
	rke2.Group = "rke2"
	plan := preload.NewPlan(wanting(app, rke2), nodeWith(), true)
	assert.Equal(t, []ocispec.Descriptor{app.Layers[0].Original, app.Layers[1].Blob}, plan.Steps[0].Layers)
	manifest, _ := plan.Steps[1].Manifest()
	assert.Equal(t, rke2.OriginalManifest, manifest)
	assert.EqualValues(t, plainSize+zstdSize+3*documentSize, plan.BytesToStore)
	assert.EqualValues(t, zstdSize+3*documentSize, plan.BytesToFetch)
}

func TestAudit(t *testing.T) {
	whole, cut := image("r.io/whole:1", "a"), image("r.io/cut:1", "a", "b")
	inv := nodeWith(whole, cut, image("r.io/moved:1", "c"))
	delete(inv.Blobs, digest.FromString("b"))
	wanted := wanting(whole, cut, image("r.io/moved:1", "d"), image("r.io/absent:1", "a"))
	wanted.Unavailable = []api.UnavailableImage{{Name: "r.io/unserved:1"}}
	states := map[string]api.ImageState{}
	for _, fault := range preload.Audit(wanted, inv).Faults {
		states[fault.Name] = fault.State
	}
	assert.Equal(t, map[string]api.ImageState{
		"r.io/cut:1": api.ImageIncomplete, "r.io/moved:1": api.ImageDifferent,
		"r.io/absent:1": api.ImageMissing, "r.io/unserved:1": api.ImageMissing,
	}, states)
}

func TestWantedImagesLeavesOutAgentImagesAndExtras(t *testing.T) {
	app, agent, extra := image("r.io/app:1", "a"), image("r.io/agent:1", "b"), image("r.io/extra:1", "c")
	agent.Archive, extra.Archive = "agent.tar.zst", "extra.tar"
	target := release("v1.8.0", app.Name, "r.io/lost:1")
	target.Archives = append(target.Archives, api.Archive{Group: "agent", Path: agent.Archive, Images: []string{agent.Name}})
	wanted, err := preload.WantedImages(target, api.Images{Images: []api.Image{agent, app, extra}})
	require.NoError(t, err)
	assert.Equal(t, []api.Image{app}, wanted.Images)
	assert.ErrorContains(t, wanted.Err(), "r.io/lost:1")
}

func TestUnpackingIsCountedForTheRepositoriesThatRun(t *testing.T) {
	old := image("r.io/app:1", "base", "old")
	inv := nodeWith(old)
	inv.Containers = []preload.Container{{Name: "web", Image: old.ID.String()}}
	inv.Unpacked = map[digest.Digest]bool{digest.FromString("base"): true}
	images := []api.Image{image("r.io/app:2", "base", "new"), image("r.io/idle:2", "other", "new")}
	assert.EqualValues(t, plainSize, preload.UnpackBytes(diskspace.LikelyToRun(images, inv.NamesInUse()), inv))
	assert.EqualValues(t, 3*plainSize, preload.UnpackBytes(images, inv), "a layer on another parent is another snapshot")
}

func TestJudgeDisk(t *testing.T) {
	disk := api.Disk{Measured: true, Path: "/var/lib", Capacity: 1000, Used: 800, Content: 20, Staged: 10, Unpack: 15, Extra: 5, ThresholdPercent: 85}
	assert.True(t, diskspace.Judge(disk).Fits)
	disk.Extra += 30
	disk = diskspace.Judge(disk)
	assert.False(t, disk.Fits)
	assert.ErrorContains(t, &preload.NoRoomError{Disk: disk}, "88.0%, past the threshold of 85%; free 30 B on the file system of /var/lib")
}
