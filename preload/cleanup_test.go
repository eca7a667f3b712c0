package preload_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func alias(inv preload.Inventory, name, of string) {
	image := inv.Images[of]
	image.Name = name
	inv.Images[name] = image
}

func pin(inv preload.Inventory, name string) {
	image := inv.Images[name]
	image.PinnedByOthers = true
	inv.Images[name] = image
}

func TestCleanupGivesAReasonForEveryTag(t *testing.T) {
	want := map[string]string{
		"docker.io/rancher/shell:v1":              "remove: not in v1.8.0",
		"docker.io/rancher/shell:v2":              "in v1.8.0",
		"corp.example/team/shell:v1":              "not on the cleanup list",
		"docker.io/longhornio/longhorn-engine:v1": "on the retain list",
		"r.io/busy:1":                             "used by container web",
		"r.io/pinned:1":                           "pinned by someone else",
		"r.io/asked:1":                            "named by --keep",
		"r.io/anytag:1":                           "named by --keep",
	}
	var images []api.Image
	var old []string
	for name := range want {
		images = append(images, image(name, name))
		if name != "corp.example/team/shell:v1" {
			old = append(old, name)
		}
	}
	inv := nodeWith(images...)
	inv.Containers = []preload.Container{{Name: "web", ImageID: inv.Images["r.io/busy:1"].ID}}
	pin(inv, "r.io/pinned:1")
	id := inv.Images["docker.io/rancher/shell:v1"].ID.String()
	alias(inv, "docker.io/rancher/shell@"+id, id)
	want[id] = "remove: another name of docker.io/rancher/shell:v1"
	want["docker.io/rancher/shell@"+id] = want[id]

	cleanup, err := preload.DecideCleanup(cleanupList(t, old, "docker.io/rancher/shell:v2"), inv, []string{"r.io/asked:1", "r.io/anytag"})
	require.NoError(t, err)
	got := map[string]string{}
	for _, decision := range cleanup.Decisions {
		if got[decision.Name] = decision.Reason; decision.Remove {
			got[decision.Name] = "remove: " + decision.Reason
		}
	}
	assert.Equal(t, want, got)
	assert.Equal(t, [][]string{{"docker.io/rancher/shell@" + id, id, "docker.io/rancher/shell:v1"}}, cleanup.Removals)
}

func TestAnOldTagOfAKeptImageLosesOnlyThatName(t *testing.T) {
	old := image("r.io/app:1", "x")
	for _, other := range []string{"r.io/app:2", "corp.example/mine:1", "corp.example/mine@" + old.Manifest.Digest.String()} {
		inv := nodeWith(old)
		alias(inv, other, old.Name)
		cleanup, err := preload.DecideCleanup(cleanupList(t, []string{old.Name}, "r.io/app:2"), inv, nil)
		require.NoError(t, err)
		assert.Equal(t, [][]string{{old.Name}}, cleanup.Removals, other)
	}
}

func TestANameThatAPlanRetainsStays(t *testing.T) {
	const moved, copied, going = "r.io/moved:1", "r.io/copied:1", "r.io/going:1"
	list := cleanupList(t, []string{copied, going}, "r.io/new:1")
	list.Retained = []string{moved, copied}
	cleanup, err := preload.DecideCleanup(list, nodeWith(image(moved, "a"), image(copied, "b"), image(going, "c")), nil)
	require.NoError(t, err)
	assert.Equal(t, [][]string{{image(going, "c").ID.String(), going}}, cleanup.Removals)
}

func TestNormalizeKeep(t *testing.T) {
	id := image("", "x").ID.String()
	for given, want := range map[string]string{"rancher/shell": "docker.io/rancher/shell", "alpine:3": "docker.io/library/alpine:3", id: id} {
		got, err := preload.NormalizeKeep(given)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := preload.NormalizeKeep("sha256:12")
	assert.Error(t, err)
}

// Remove names every image here, as the worst edit of a saved plan would.
func TestCleanupNeverTakesANeededNameWhateverThePlanSays(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var images []api.Image
		for i := range 12 {
			repository := []string{"a", "b", "c", "vmdp"}[random.IntN(4)]
			images = append(images, image(fmt.Sprintf("r.io/%s:%d", repository, i), fmt.Sprint(random.IntN(8))))
		}
		inv := nodeWith(images...)
		current, keep := []string{"r.io/new:1"}, []string{}
		var needed, obsolete []api.Image
		for _, image := range images {
			switch role := random.IntN(8); {
			case role == 0:
				current = append(current, image.Name)
			case role == 1:
				keep = append(keep, image.Name)
			case role == 2:
				pin(inv, image.Name)
			case role == 3:
				inv.Containers = append(inv.Containers, preload.Container{Image: image.Name})
			case !preload.Retained(image.Name):
				obsolete = append(obsolete, image)
				continue
			}
			needed = append(needed, image)
		}
		list := cleanupList(t, nil, current...)
		for name := range inv.Images {
			list.Remove = append(list.Remove, name)
		}
		cleanup, err := preload.DecideCleanup(list, inv, keep)
		require.NoError(t, err)
		removed := slices.Concat(cleanup.Removals...)
		for _, image := range needed {
			require.NotContains(t, removed, image.Name, "seed %d", seed)
			require.NotContains(t, removed, image.ID.String(), "seed %d", seed)
		}
		for _, image := range obsolete {
			if !slices.ContainsFunc(needed, func(n api.Image) bool { return n.ID == image.ID }) {
				require.Subset(t, removed, []string{image.Name, image.ID.String()}, "seed %d", seed)
			}
		}
	}
}
