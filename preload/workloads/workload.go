// Package workloads finds the container images that Kubernetes objects name, and tells
// Harvester's own workloads from its users'. It links no Kubernetes library.
package workloads

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Workload is one Kubernetes object and the images that it names.
type Workload struct {
	Kind, Namespace, Name string
	// Images is sorted and holds each name once. Names are normalised, but a container's image
	// that is not a valid name is left unchanged.
	Images []string
	// Problem says what could not be understood. If it is set, Images may be incomplete.
	Problem string
	// ScaledToZero reports that the object asks for no replicas at present.
	ScaledToZero bool

	origin origin
}

// String gives a form such as "CronJob default/backup".
func (w Workload) String() string {
	return strings.TrimSpace(w.Kind + " " + path.Join(w.Namespace, w.Name))
}

// ReadObject reads one object that is given as JSON, as a live cluster's are. An object without
// its kind and apiVersion is searched as a custom resource is. A ReplicaSet that its Deployment
// has scaled to zero is a rollout's history, and names no images.
func ReadObject(objectJSON []byte) (Workload, error) {
	var o object
	if err := json.Unmarshal(objectJSON, &o); err != nil {
		return Workload{}, fmt.Errorf("not a Kubernetes object in JSON: %w", err)
	}
	return newWorkload(o), nil
}

// ObjectImages returns the Images of ReadObject.
func ObjectImages(objectJSON []byte) ([]string, error) {
	workload, err := ReadObject(objectJSON)
	return workload.Images, err
}

func newWorkload(o object) Workload {
	meta := o.child("metadata")
	w := Workload{Kind: o.text("kind"), Namespace: meta.text("namespace"), Name: meta.text("name"), origin: originOf(meta)}
	// JSON gives a float and YAML an int.
	replicas := o.child("spec")["replicas"]
	w.ScaledToZero = replicas == 0 || replicas == 0.0
	if w.Kind != "ReplicaSet" || !w.ScaledToZero || w.origin.owner.kind != "Deployment" {
		w.Images, w.Problem = findImages(o)
	}
	return w
}

// UsersByImage maps each image to the sorted workloads that name it, as String gives them.
func UsersByImage(workloads []Workload) map[string][]string {
	return usersOf(workloads, func(Workload, string) bool { return true })
}

func usersOf(workloads []Workload, counts func(w Workload, image string) bool) map[string][]string {
	users := map[string][]string{}
	for _, workload := range workloads {
		for _, image := range workload.Images {
			if counts(workload, image) {
				users[image] = append(users[image], workload.String())
			}
		}
	}
	for image, names := range users {
		slices.Sort(names)
		users[image] = slices.Compact(names)
	}
	return users
}

// ErrNotUnderstood marks objects that may name more images than were found.
var ErrNotUnderstood = errors.New("could not be understood")

// RequireUnderstood returns an error that names the first workload with a Problem, if any has one.
func RequireUnderstood(workloads []Workload) error {
	var unclear []*Workload // A copy of the largest dump's workloads would take 100 MiB.
	for i := range workloads {
		if workloads[i].Problem != "" {
			unclear = append(unclear, &workloads[i])
		}
	}
	switch len(unclear) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%s %w: %s", unclear[0], ErrNotUnderstood, unclear[0].Problem)
	}
	return fmt.Errorf("%d objects %w, such as %s: %s", len(unclear), ErrNotUnderstood, unclear[0], unclear[0].Problem)
}
