package preload_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const oldShell = "docker.io/rancher/shell:v0.4.1"

// decideWithKeepFile cleans up a node that holds oldShell and one more old image.
func decideWithKeepFile(t *testing.T, text string) (removed []string, err error) {
	t.Helper()
	const other = "docker.io/library/alpine:3"
	keep, err := preload.ParseKeepList(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	list := cleanupList(t, []string{oldShell, other, "docker.io/rancher/shelf:v0.4.1"}, "docker.io/rancher/shell:v0.5.0", "quay.io/new/alpine:3")
	cleanup, err := preload.DecideCleanup(list, nodeWith(image(oldShell, "shell"), image(other, "alpine")), keep)
	return slices.Concat(cleanup.Removals...), err
}

func TestKeepUnderstandsEverySpelling(t *testing.T) {
	shell, unknown := image(oldShell, "shell"), digest.FromString("unknown").String()
	id, manifest := shell.ID, shell.OriginalManifest.Digest
	for _, spelling := range []string{
		oldShell, "rancher/shell:v0.4.1", "rancher/shell", "index.docker.io/rancher/shell:v0.4.1",
		"registry-1.docker.io/rancher/shell:v0.4.1", "docker://rancher/shell:v0.4.1",
		id.String(), id.Encoded(), id.Encoded()[:13], id.String()[:19], "docker://" + id.String(),
		manifest.String(), manifest.Encoded()[:13], "rancher/shell@" + manifest.String(), "rancher/shell@" + manifest.String()[:20],
		"mirror.example/shell@" + manifest.String(), "docker-pullable://rancher/shell@" + manifest.String(),
		"rancher/shell:v0.4.1@" + manifest.String(), "rancher/shell:moved@" + manifest.String(), "rancher/shell:v0.4.1@" + unknown,
		// Another node, or the registry, can know the same image by another manifest.
		"rancher/shell@" + unknown,
	} {
		removed, err := decideWithKeepFile(t, spelling)
		if assert.NoError(t, err, spelling) {
			assert.ElementsMatch(t, []string{"docker.io/library/alpine:3", image("", "alpine").ID.String()}, removed, spelling)
		}
	}
}

func TestAWordOfHexDigitsKeepsBothARepositoryAndAnID(t *testing.T) {
	byID := image(oldShell, "shell")
	word := byID.ID.Encoded()[:4]
	byName := image("docker.io/library/"+word+":1", "other")
	cleanup, err := preload.DecideCleanup(cleanupList(t, []string{byID.Name, byName.Name}, "r.io/new:1"), nodeWith(byID, byName), []string{word})
	require.NoError(t, err)
	assert.Empty(t, cleanup.Removals)
}

func TestANearMissIsRefusedWithTheLikelyName(t *testing.T) {
	for _, slip := range []string{
		"shell:v0.4.1", "shell", "quay.io/rancher/shell:v0.4.1", "registry.rancher.com/rancher/shell", "ranchr/shell:v0.4.1",
		"rancher/shel:v0.4.1", "rancher/sehll", "rancher-shell:v0.4.1", "rancher/shell/v0.4.1", "rancher/shell-v0.4.1",
		"rancher/shell:0.4.1", "rancher/shell:V0.4.1", "rancher/shell:v0.4.l", "rancher/shell:v0.4.", "rancher/shell:v04.1",
		"shell:v0.4.1@" + digest.FromString("unknown").String(), image("", "shell").ID.Encoded()[1:13],
		// These stop short: at the registry, at the organisation, or within the tag.
		"docker.io", "rancher", "docker.io/rancher", "rancher/shell:v0.4", "rancher/shell:v0",
	} {
		removed, err := decideWithKeepFile(t, slip)
		assert.ErrorContains(t, err, oldShell, slip)
		assert.Empty(t, removed, slip)
	}
}

func TestANearMissOfManyImagesNamesAFew(t *testing.T) {
	var names []string
	var images []api.Image
	for i := range 40 {
		names = append(names, fmt.Sprintf("r.io/team/app:%d", i))
		images = append(images, image(names[i], names[i]))
	}
	_, err := preload.DecideCleanup(cleanupList(t, names, "r.io/new:1"), nodeWith(images...), []string{"r.io/team"})
	assert.ErrorContains(t, err, "r.io/team/app:0, r.io/team/app:1, r.io/team/app:10 and 37 more, which would go")
}

func TestANameThatRightlyMatchesNothingIsNotRefused(t *testing.T) {
	for _, name := range []string{
		"rancher/shell:v0.5.0", "rancher/shell:v0.4.2", "rancher/shell:v0.4.11", "rancher/shell:latest", "corp.example/shell:v9",
		"alpine:3.20", "nginx", digest.FromString("unknown").String(),
		// The releases list these two, so they are no slips.
		"rancher/shelf:v0.4.1", "quay.io/new/alpine:3",
	} {
		removed, err := decideWithKeepFile(t, name)
		assert.NoError(t, err, name)
		assert.Contains(t, removed, oldShell, name)
	}
}

func TestAnEmptyKeepFileIsRefusedAndOneOfCommentsIsNot(t *testing.T) {
	for _, text := range []string{"", "\n", " \r\n\t", "\ufeff", "\xff\xfe\r\x00\n\x00"} {
		_, err := decideWithKeepFile(t, text)
		assert.ErrorContains(t, err, "empty", "%q", text)
	}
	removed, err := decideWithKeepFile(t, "# nothing to keep\n")
	require.NoError(t, err)
	assert.Contains(t, removed, oldShell)
}

func TestOnlyTypedNamesAreReportedOrRefused(t *testing.T) {
	list, inv := cleanupList(t, []string{oldShell}, "r.io/new:1"), nodeWith(image(oldShell, "shell"))
	cleanup, err := preload.PlanCleanup(list, inv, preload.CleanupScope{
		Keep: []string{"nginx:1", "library/nginx:1"}, WorkloadImages: []string{"shell:v0.4.1", "redis:7", "${IMAGE}"},
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"docker.io/library/nginx:1"}, cleanup.Unmatched)
	assert.Len(t, cleanup.Removals, 1)

	_, err = preload.PlanCleanup(list, inv, preload.CleanupScope{Keep: []string{"shell:v0.4.1"}})
	assert.ErrorIs(t, err, preload.ErrNearMiss)
	_, err = preload.PlanCleanup(list, inv, preload.CleanupScope{Keep: []string{"shell:v0.4.1", oldShell}})
	assert.NoError(t, err, "the image that it resembles stays")
}

func FuzzNormalizeKeep(f *testing.F) {
	for _, seed := range []string{"cafe", "A/b", "a:1@sha256:abcd", "docker-pullable://a@sha256:ABCD", "SHA256:abcd", "registry-1.docker.io/a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if once, err := preload.NormalizeKeep(text); err == nil {
			twice, err := preload.NormalizeKeep(once)
			require.NoError(t, err)
			assert.Equal(t, once, twice)
		}
	})
}
