//go:build linux

package node

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func familiarName(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "docker.io/"), "library/")
}

// spellings returns the ways to name one image, and no other, that crictl, ctr and pods have.
func (c testContainerd) spellings(name string) []string {
	repository, _ := metadata.SplitName(name)
	familiar := familiarName(name)
	id, manifest, index := c.ids[name], c.manifests[name].String(), c.indexes[name].String()
	return []string{
		name, familiar, strings.Replace(name, "docker.io/", "index.docker.io/", 1),
		strings.Replace(name, "docker.io/", "registry-1.docker.io/", 1),
		id.String(), id.Encoded(), id.Encoded()[:13], id.String()[:19], "docker://" + id.String(),
		manifest, index, repository + "@" + manifest, repository + "@" + index, "docker-pullable://" + repository + "@" + index,
		familiar + "@" + index, name + "@" + digest.FromString("elsewhere").String(), repository + ":moved@" + manifest,
	}
}

// randomCleanup is a node, a list and options, with what the cleanup must and must not remove.
type randomCleanup struct {
	testContainerd
	random           *rand.Rand
	running, from    string
	releases         map[string][]string
	options          CleanupOptions
	needed, obsolete []string
}

func newRandomCleanup(t *testing.T, seed uint64) *randomCleanup {
	r := &randomCleanup{testContainerd: newTestContainerd(t), random: rand.New(rand.NewPCG(seed, 0)), releases: map[string][]string{}}
	versions := []string{"v1.5.0", "v1.6.1", "v1.7.1", "v1.8.0"}
	runningAt := 1 + r.random.IntN(3)
	r.running, r.from = versions[runningAt], api.AllPrevious
	if r.running == "v1.8.0" {
		r.from = r.pick(api.AllPrevious, "v1.6.1", "v1.7.1")
	}
	for _, version := range versions {
		r.releases[version] = []string{"docker.io/rancher/harvester:" + version}
	}
	for i := range 14 {
		name := fmt.Sprintf("%s:v%d", r.pick("docker.io/library/alpine", "docker.io/rancher/shell", "r.io:5000/team/shell", "docker.io/library/cafe"), i)
		r.add(name, fmt.Sprint(r.random.IntN(20)))
		if repository, _ := metadata.SplitName(name); r.random.IntN(3) == 0 {
			r.alias(repository+"@"+r.indexes[name].String(), name)
		}
		newest := -1
		for at, version := range versions {
			if r.random.IntN(2+2*at) == 0 {
				r.releases[version], newest = append(r.releases[version], name), at
			}
		}
		listed := newest >= 0 && (r.from == api.AllPrevious || slices.Contains(r.releases[r.from], name))
		if r.protect(name) || !listed || newest >= runningAt {
			r.needed = append(r.needed, name)
		} else {
			r.obsolete = append(r.obsolete, name)
		}
	}
	var err error
	r.options.Keep, err = preload.ParseKeepList(strings.NewReader("# Keep these.\n" + strings.Join(r.options.Keep, r.pick("\n", " \r\n"))))
	require.NoError(t, err)
	// Workloads also name images that are not here, however close they are to those that are.
	r.options.WorkloadImages = append(r.options.WorkloadImages, "shell:v1", "quay.io/rancher/shell:v2", "rancher/shell:v99", "${IMAGE}")
	return r
}

func (r *randomCleanup) pick(choices ...string) string { return choices[r.random.IntN(len(choices))] }

// protect gives some images a reason to stay.
func (r *randomCleanup) protect(name string) bool {
	switch r.random.IntN(10) {
	case 0, 1:
		r.options.Keep = append(r.options.Keep, r.pick(r.spellings(name)...))
	case 2:
		r.options.WorkloadImages = append(r.options.WorkloadImages, r.pick(r.spellings(name)...))
	case 3:
		r.run(name)
	case 4:
		r.pinAsOthers(r.pick(name, r.ids[name].String()))
	default:
		return false
	}
	return true
}

func (r *randomCleanup) list() api.Cleanup {
	release, iso := releaseOf("v1.8.0", r.releases["v1.8.0"]), fstest.MapFS{}
	release.UpgradeFrom = []string{"v1.5.0", "v1.6.1", "v1.7.1"}
	for _, version := range release.UpgradeFrom {
		var text string
		for _, name := range r.releases[version] {
			text += r.pick(name, familiarName(name)) + r.pick("\n", "\r\n")
		}
		iso[path.Join(metadata.ListArchiveDir, version, "image_list_all.txt")] = &fstest.MapFile{Data: []byte(text)}
	}
	previous, err := preload.PreviousImageSet(release, r.from, iso)
	require.NoError(r.t, err)
	list, err := preload.CleanupList(previous, release)
	require.NoError(r.t, err)
	return list
}

func TestCleanupOfRandomNodesKeepsWhatIsNeededAndDoesWhatItPlanned(t *testing.T) {
	var removals atomic.Int64
	t.Cleanup(func() { assert.Greater(t, removals.Load(), int64(60), "the seeds must leave cleanup something to do") })
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := newRandomCleanup(t, seed)
			n, list, before := r.node(r.running), r.list(), r.names()
			plan, err := n.Cleanup(r.ctx, list, r.options)
			require.NoError(t, err)
			require.Empty(t, plan.Unmatched)
			require.Equal(t, before, r.names(), "a dry run changes nothing")

			r.options.Apply, plan.Applied = true, true
			result, err := n.Cleanup(r.ctx, list, r.options)
			require.NoError(t, err)
			require.Equal(t, plan, result)
			require.Equal(t, slices.DeleteFunc(before, func(name string) bool {
				return slices.ContainsFunc(plan.Images, func(d api.CleanupDecision) bool { return d.Name == name && d.Remove })
			}), r.names())

			_, err = r.DB.GarbageCollect(r.ctx)
			require.NoError(t, err)
			state, err := n.store.Scan(r.ctx, nil)
			require.NoError(t, err)
			for _, name := range r.needed {
				require.Subset(t, r.names(), []string{name, r.ids[name].String()})
				require.Empty(t, state.Flaw(state.Images[name]), name)
			}
			for _, name := range r.obsolete {
				if !slices.ContainsFunc(r.needed, func(needed string) bool { return r.ids[needed] == r.ids[name] }) {
					require.NotContains(t, r.names(), name)
					removals.Add(1)
				}
			}
		})
	}
}
