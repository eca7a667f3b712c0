package workloads

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
)

// maxDumpSize bounds a dump of workloads. A pod takes about 15 KB of JSON.
const maxDumpSize = 64 << 20

// Workload is one Kubernetes object and the images that it names.
type Workload struct {
	Kind, Namespace, Name string
	// Images is what ObjectImages returns for the object.
	Images []string
}

// String gives a form such as "CronJob default/backup".
func (w Workload) String() string { return w.Kind + " " + path.Join(w.Namespace, w.Name) }

// Read returns the objects that name an image in the output of `kubectl get -o json` or
// `-o yaml`, or in manifests. A ReplicaSet scaled to zero is a rollout's history and is left out.
func Read(r io.Reader) ([]Workload, error) {
	text, err := textfile.Read(r, maxDumpSize)
	if err != nil {
		return nil, err
	}
	objects, err := decodeObjects(text)
	if err != nil {
		return nil, fmt.Errorf("%w; save the whole output of 'kubectl get' as JSON or YAML", err)
	}
	var found []Workload
	for _, o := range objects {
		found = appendWorkloads(found, o)
	}
	return found, nil
}

// UsersByImage maps each image to the sorted workloads that name it, as String gives them.
func UsersByImage(workloads []Workload) map[string][]string {
	users := map[string][]string{}
	for _, workload := range workloads {
		for _, image := range workload.Images {
			users[image] = append(users[image], workload.String())
		}
	}
	for image, names := range users {
		slices.Sort(names)
		users[image] = slices.Compact(names)
	}
	return users
}

func appendWorkloads(found []Workload, o object) []Workload {
	for _, item := range o.Items {
		// The API server leaves the kind off the items of a typed list, such as a PodList.
		if item.Kind == "" {
			item.Kind = strings.TrimSuffix(o.Kind, "List")
		}
		found = appendWorkloads(found, item)
	}
	isHistory := o.Kind == "ReplicaSet" && o.Spec.Replicas != nil && *o.Spec.Replicas == 0
	if images := o.images(); len(images) > 0 && !isHistory {
		found = append(found, Workload{Kind: o.Kind, Namespace: o.Metadata.Namespace, Name: o.Metadata.Name, Images: images})
	}
	return found
}
