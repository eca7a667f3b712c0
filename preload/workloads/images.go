package workloads

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// podKinds are Kubernetes' own kinds that must have a container.
var podKinds = []string{"Pod", "PodTemplate", "ReplicationController", "ReplicaSet", "Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"}

// descriptionKinds hold a schema or an earlier state of other objects, and start nothing.
var descriptionKinds = []string{"CustomResourceDefinition", "ControllerRevision"}

var containerLists = []string{"containers", "initContainers", "ephemeralContainers"}

// labelFields hold keys that the user chose, so a key "image" in them means nothing.
var labelFields = []string{"metadata", "labels", "annotations", "selector", "nodeSelector", "matchLabels"}

// imageField matches such names as image, sidecarImage, base_images and imageRef.
var imageField = regexp.MustCompile(`(?i)image(s|_?name|_?ref|_?reference|_?url)?$`)

// search collects the images of one object.
type search struct {
	// custom is set for a custom resource. Any of its fields may name an image, whereas in
	// Kubernetes' own kinds only containers and image volumes do.
	custom   bool
	images   []string
	problems []string
}

// place is where a value lies in its object.
type place struct {
	path string
	// tag is the nearest tag or version field around the value. Operators add it to a name without one.
	tag string
}

func (p place) field(key string) place {
	return place{strings.TrimPrefix(p.path+"."+key, "."), p.tag}
}

func (p place) item(i int) place { return place{fmt.Sprintf("%s[%d]", p.path, i), p.tag} }

// findImages returns an object's images, and what it could not understand. The problem gives
// the names of fields and never their values, which can be secrets.
func findImages(o object) (images []string, problem string) {
	kind, apiVersion := o.text("kind"), o.text("apiVersion")
	if slices.Contains(descriptionKinds, kind) {
		return nil, ""
	}
	group := apiGroup(apiVersion)
	s := search{custom: strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")}
	needsContainer := !s.custom && slices.Contains(podKinds, kind)
	s.custom = s.custom || apiVersion == "" && !needsContainer

	wanted := maps.Clone(o)
	delete(wanted, "status") // It tells what ran, and not what will be started.
	s.walk(wanted, place{})
	switch {
	case !s.custom && !needsContainer:
		s.problems = nil // A ConfigMap may well have a key "containers".
	case needsContainer && len(s.images)+len(s.problems) == 0:
		s.problems = []string{"it has no container"}
	}
	slices.Sort(s.images)
	return slices.Compact(s.images), strings.Join(s.problems, "; ")
}

func (s *search) fail(at place, problem string) { s.problems = append(s.problems, at.path+" "+problem) }

// add records a name as the kubelet would read it. Text that is no name stays, to be reported.
func (s *search) add(name string) {
	if full, err := metadata.NormalizeName(name); err == nil {
		name = full
	}
	s.images = append(s.images, name)
}

func (s *search) walk(value any, at place) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			s.walk(item, at.item(i))
		}
	case string:
		// This is how a DataVolume, among others, names an image in a field for URLs.
		if name, found := strings.CutPrefix(value, "docker://"); found && s.custom {
			s.addCustomName(name, place{path: at.path})
		}
	default:
		o, _ := asObject(value)
		at.tag = cmp.Or(o.text("tag"), o.text("imageTag"), o.text("version"), at.tag)
		for _, key := range slices.Sorted(maps.Keys(o)) {
			s.walkField(o, key, at.field(key))
		}
	}
}

func (s *search) walkField(o object, key string, at place) {
	switch {
	case o[key] == nil, slices.Contains(labelFields, key):
	case slices.Contains(containerLists, key):
		s.walkContainers(o[key], at)
	case key == "image" && o.child(key).text("reference") != "":
		s.add(o.child(key).text("reference"))
	case key == "containerDisk" && o.child(key).text("image") != "":
		s.add(o.child(key).text("image"))
	case key == "volumes" && !s.custom:
		s.walkPodVolumes(o[key], at)
	case key == "containerDisk" && strings.Contains(at.path, "volumes["):
		s.fail(at, "names no image")
	case s.custom && imageField.MatchString(key):
		s.walkImageField(o[key], at, strings.EqualFold(key, "image"))
	default:
		s.walk(o[key], at)
	}
}

func (s *search) walkContainers(value any, at place) {
	containers, isList := value.([]any)
	switch {
	case !isList && s.custom:
		s.walk(value, at)
	case !isList:
		s.fail(at, "is not a list")
	}
	for i, item := range containers {
		container, _ := asObject(item)
		switch {
		case container.text("image") != "":
			s.add(container.text("image"))
		case s.custom: // A custom resource may only adjust a container that its operator defines.
			s.walk(item, at.item(i))
		default:
			s.fail(at.item(i), "names no image")
		}
	}
}

func (s *search) walkPodVolumes(value any, at place) {
	volumes, isList := value.([]any)
	if !isList {
		s.fail(at, "is not a list")
	}
	for i, item := range volumes {
		if volume, _ := asObject(item); volume["image"] != nil && volume.child("image").text("reference") == "" {
			s.fail(at.item(i).field("image"), "names no image")
		}
		s.walk(item, at.item(i))
	}
}

// walkImageField reads a custom resource's field whose name speaks of an image. Only a field that
// is called just "image" is certain to mean a container image; a backingImage is a disk.
func (s *search) walkImageField(value any, at place, certain bool) {
	switch value := value.(type) {
	case string:
		isDownload := strings.HasPrefix(value, "http://") || strings.HasPrefix(value, "https://")
		if strings.TrimSpace(value) != "" && !isDownload && (certain || strings.ContainsAny(value, "/:")) {
			s.addCustomName(strings.TrimPrefix(value, "docker://"), at)
		}
	case []any:
		for i, item := range value {
			s.walkImageField(item, at.item(i), false)
		}
	default:
		if o, ok := asObject(value); ok {
			s.walkImageParts(o, at, certain)
		}
	}
}

// walkImageParts reads a name that is given in parts, as in a chart's values, or a mapping of
// components to their images.
func (s *search) walkImageParts(o object, at place, certain bool) {
	name := cmp.Or(o.text("repository"), o.text("repo"))
	if name == "" && (certain || o["tag"] != nil) {
		name = o.text("name")
	}
	if name == "" {
		found := len(s.images) + len(s.problems)
		for _, key := range slices.Sorted(maps.Keys(o)) {
			if key != "name" && !slices.Contains(labelFields, key) {
				s.walkImageField(o[key], at.field(key), key == "image")
			}
		}
		if found == len(s.images)+len(s.problems) && (o["tag"] != nil || o["digest"] != nil || strings.ContainsAny(o.text("name"), "/:")) {
			s.fail(at, "speaks of an image in a form that is not known")
		}
		return
	}
	name = strings.TrimPrefix(o.text("registry")+"/"+name, "/")
	if digest := o.text("digest"); digest != "" {
		name += "@" + digest
	}
	at.tag = cmp.Or(o.text("tag"), o.text("version"))
	if _, tag := metadata.SplitName(name); tag == "" && at.tag == "" {
		s.fail(at, "gives no tag as text")
		return
	}
	s.addCustomName(name, at)
}

func (s *search) addCustomName(name string, at place) {
	if _, tag := metadata.SplitName(name); tag == "" && at.tag != "" {
		name += ":" + strings.ReplaceAll(at.tag, "+", "-") // A tag cannot hold the "+" of a version.
	}
	full, err := metadata.NormalizeName(name)
	if err != nil {
		s.fail(at, "is not an image name")
		return
	}
	s.images = append(s.images, full)
}
