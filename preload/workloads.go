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
	// Reason says why a missing image cannot be pulled, unless it is simply not there.
	Reason string `json:"reason,omitempty"`
}

// ParseWorkloads returns the images named in the output of `kubectl get -o json` or
// `-o yaml`, or in manifests, by name. A ReplicaSet scaled to zero does not count. A file
// with no workload, or with an object that cannot be understood, is an error; [workloads.Read]
// lists such objects instead.
func ParseWorkloads(r io.Reader) ([]WorkloadImage, error) {
	found, err := workloads.Read(r)
	if err == nil {
		err = workloads.RequireUnderstood(found)
	}
	if err != nil {
		return nil, err
	}
	found = slices.DeleteFunc(found, func(w workloads.Workload) bool { return w.Kind == "ReplicaSet" && w.ScaledToZero })
	users := workloads.UsersByImage(found)
	images := []WorkloadImage{}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		images = append(images, WorkloadImage{Name: name, UsedBy: users[name]})
	}
	return images, nil
}

// PullNames returns the names by which these images can be pulled: each tag and both digests.
// It knows neither architectures nor the digests of indexes, which repo.Catalog.CheckPull does.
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
