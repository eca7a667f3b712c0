package preload

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// MaxWorkloadsSize bounds a dump of workloads. A pod takes about 15 KB of JSON.
const MaxWorkloadsSize = 64 << 20

// WorkloadImage is an image and the objects that name it.
type WorkloadImage struct {
	// Name is the full name, or the text as it stands where that is no image name.
	Name string `json:"name"`
	// UsedBy holds entries such as "CronJob default/backup".
	UsedBy []string `json:"usedBy"`
}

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

// ParseWorkloads returns the images named in the output of `kubectl get -o json` or
// `-o yaml`, or in manifests, by name. It reads pods, everything with a pod or job template,
// and KubeVirt's VMs. A ReplicaSet scaled to zero is a rollout's history and does not count.
func ParseWorkloads(r io.Reader) ([]WorkloadImage, error) {
	text, err := metadata.ReadText(r, MaxWorkloadsSize)
	if err != nil {
		return nil, err
	}
	objects, err := decodeObjects(text)
	if err != nil {
		return nil, fmt.Errorf("%w; save the whole output of 'kubectl get ... -o json' or '-o yaml'", err)
	}
	users := map[string][]string{}
	for _, o := range objects {
		o.collect(users)
	}
	images := []WorkloadImage{}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		images = append(images, WorkloadImage{Name: name, UsedBy: sortedUnique(users[name])})
	}
	return images, nil
}

// PullNames returns every name by which a registry of these images can be asked for one.
func PullNames(images []api.Image) []string {
	var names []string
	for _, image := range images {
		byDigest := repositoryOf(image.Name) + "@"
		names = append(names, image.Name, byDigest+image.Manifest.Digest.String(), byDigest+image.OriginalManifest.Digest.String())
	}
	return names
}

// MissingImages returns the workloads' images that are not among the held names.
func MissingImages(images []WorkloadImage, held []string) []WorkloadImage {
	have := setOf(held)
	return slices.DeleteFunc(append([]WorkloadImage{}, images...), func(image WorkloadImage) bool { return have[image.Name] })
}

func decodeObjects(text string) ([]object, error) {
	var decoder interface{ Decode(any) error } = yaml.NewDecoder(strings.NewReader(text))
	isJSON := strings.HasPrefix(strings.TrimSpace(text), "{")
	if isJSON {
		decoder = json.NewDecoder(strings.NewReader(text))
	}
	var objects []object
	for number := 1; ; number++ {
		var o *object
		err := decoder.Decode(&o)
		// Custom resources reuse these field names for other types; both decoders read on.
		_, otherJSONType := errors.AsType[*json.UnmarshalTypeError](err)
		_, otherYAMLType := errors.AsType[*yaml.TypeError](err)
		switch {
		case errors.Is(err, io.EOF) && len(objects) == 0:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil && isJSON && !otherJSONType:
			return nil, fmt.Errorf("not valid JSON: %w", err)
		case err != nil && !isJSON && !otherYAMLType:
			return nil, metadata.ExplainYAMLError(text, err)
		case err != nil && strings.Contains(err.Error(), "already defined"):
			return nil, fmt.Errorf("document %d gives a key twice, as two outputs do that are joined without '---'", number)
		case o == nil && err == nil:
		case o == nil || o.Kind == "":
			// kubectl writes a list's kind after its items, so this also catches a cut file.
			return nil, fmt.Errorf(`document %d has no "kind", so it is cut short or is no Kubernetes object`, number)
		default:
			objects = append(objects, *o)
		}
	}
}

func (o object) collect(users map[string][]string) {
	for _, item := range o.Items {
		if item.Kind == "" {
			item.Kind = strings.TrimSuffix(o.Kind, "List")
		}
		item.collect(users)
	}
	if o.Kind == "ReplicaSet" && o.Spec.Replicas != nil && *o.Spec.Replicas == 0 {
		return
	}
	for _, name := range o.images() {
		if full, err := metadata.NormalizeName(name); err == nil {
			name = full
		}
		if name != "" {
			users[name] = append(users[name], o.Kind+" "+path.Join(o.Metadata.Namespace, o.Metadata.Name))
		}
	}
}

func (o *object) images() []string {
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
	return slices.Concat(names, o.Template.images(), spec.Template.images(), spec.JobTemplate.images())
}
