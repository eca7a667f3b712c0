package preload

import (
	"io"
	"maps"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/workloads"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// WorkloadImage is an image and the objects that name it.
type WorkloadImage struct {
	// Name is the full name, or the unchanged text if that is not a valid image name.
	Name string `json:"name"`
	// UsedBy holds entries such as "CronJob default/backup".
	UsedBy []string `json:"usedBy"`
}

// ParseWorkloads returns the images named in the output of `kubectl get -o json` or
// `-o yaml`, or in manifests, by name. It reads pods, everything with a pod or job template,
// and KubeVirt's VMs. A ReplicaSet scaled to zero is a rollout's history and does not count.
func ParseWorkloads(r io.Reader) ([]WorkloadImage, error) {
	found, err := workloads.Read(r)
	if err != nil {
		return nil, err
	}
	users := workloads.UsersByImage(found)
	images := []WorkloadImage{}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		images = append(images, WorkloadImage{Name: name, UsedBy: users[name]})
	}
	return images, nil
}

// PullNames returns the names by which these images can be pulled: each tag and both digests.
func PullNames(images []api.Image) []string {
	var names []string
	for _, image := range images {
		byDigest := repositoryOf(image.Name) + "@"
		names = append(names, image.Name, byDigest+image.Manifest.Digest.String(), byDigest+image.OriginalManifest.Digest.String())
	}
	return names
}

// MissingImages returns the workloads' images that are not among the available names.
func MissingImages(images []WorkloadImage, available []string) []WorkloadImage {
	have := set.Of(available)
	return slices.DeleteFunc(append([]WorkloadImage{}, images...), func(image WorkloadImage) bool { return have[image.Name] })
}
