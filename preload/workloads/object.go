// Package workloads finds the container images that Kubernetes objects name: pods, everything
// with a pod or job template, and KubeVirt's VMs. It links no Kubernetes library.
package workloads

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// object has the parts of any Kubernetes object or list that can name an image.
type object struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
	Items    []object
	Spec     objectSpec
	Template *object
}

type objectSpec struct {
	Containers          []imageField
	InitContainers      []imageField `yaml:"initContainers"`
	EphemeralContainers []imageField `yaml:"ephemeralContainers"`
	Volumes             []struct {
		Image         struct{ Reference string }
		ContainerDisk imageField `yaml:"containerDisk"`
	}
	Domain struct {
		Firmware struct {
			KernelBoot struct{ Container imageField } `yaml:"kernelBoot"`
		}
	}
	Replicas    *int
	Template    *object
	JobTemplate *object `yaml:"jobTemplate"`
}

type imageField struct{ Image string }

// ObjectImages returns the images that one object names, sorted and once each. The object is
// given as JSON and needs no kind, so a typed client's object can be marshalled as it is.
// Names are normalised; text that is not a valid image name is returned unchanged.
func ObjectImages(objectJSON []byte) ([]string, error) {
	var o object
	if err := json.Unmarshal(objectJSON, &o); err != nil && !isFieldTypeError(err) {
		return nil, fmt.Errorf("not a Kubernetes object in JSON: %w", err)
	}
	return o.images(), nil
}

func (o *object) images() []string {
	names := slices.DeleteFunc(o.imageFields(), func(name string) bool { return name == "" })
	for i, name := range names {
		if full, err := metadata.NormalizeName(name); err == nil {
			names[i] = full
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// imageFields returns the text of every field that can name an image, including empty ones.
func (o *object) imageFields() []string {
	if o == nil {
		return nil
	}
	spec := o.Spec
	names := []string{spec.Domain.Firmware.KernelBoot.Container.Image}
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers, spec.EphemeralContainers) {
		names = append(names, container.Image)
	}
	for _, volume := range spec.Volumes {
		names = append(names, volume.Image.Reference, volume.ContainerDisk.Image)
	}
	return slices.Concat(names, o.Template.imageFields(), spec.Template.imageFields(), spec.JobTemplate.imageFields())
}
