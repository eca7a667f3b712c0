package metadata

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// ReleasePath is the release file's place on an ISO.
const ReleasePath = "harvester-release.yaml"

// Limits on a release file, which has about 20 values, 3 deep. They also end alias loops.
const (
	maxReleaseValues = 10_000
	maxReleaseDepth  = 16
	maxReleaseKey    = 1024
)

// ErrNotHarvester reports a file system that has no release file.
var ErrNotHarvester = errors.New("not a Harvester ISO")

// Release is the content of harvester-release.yaml. Every value is the literal text of the
// file, since a commit such as 1234e56 only looks like a number.
type Release struct {
	values map[string]string
}

// ReadRelease reads the release file at the root of fsys. Its absence is ErrNotHarvester.
func ReadRelease(fsys fs.FS) (Release, error) {
	release, err := parseFile(fsys, ReleasePath, MaxDocumentSize, ParseRelease)
	if errors.Is(err, fs.ErrNotExist) {
		return Release{}, fmt.Errorf("%w: it has no %s", ErrNotHarvester, ReleasePath)
	}
	return release, err
}

// ParseRelease parses a release file of any Harvester version and keeps the keys it does not know.
func ParseRelease(data []byte) (Release, error) {
	root, err := parseMapping(data)
	if err != nil {
		return Release{}, err
	}
	f := flattener{values: map[string]string{}}
	if err := f.add("", root, 0); err != nil {
		return Release{}, err
	}
	release := Release{values: f.values}
	if release.Harvester() == "" {
		return Release{}, errors.New(`no version under the key "harvester"; check that it is a Harvester release file`)
	}
	return release, nil
}

// Map returns a copy of every value. Nested keys are joined with dots, as in
// "rancherDependencies.fleet.chart", and the items of a sequence are numbered from 0.
func (r Release) Map() map[string]string { return maps.Clone(r.values) }

// Get returns the value under a key of Map, or "".
func (r Release) Get(key string) string { return r.values[key] }

// Harvester is the release's version: a tag, or a commit in a development build.
func (r Release) Harvester() string { return r.values["harvester"] }

// HarvesterChart is the version of Harvester's Helm chart.
func (r Release) HarvesterChart() string { return r.values["harvesterChart"] }

// OS is what an upgraded node reports as its OS image.
func (r Release) OS() string { return r.values["os"] }

// Kubernetes is the RKE2 version, such as "v1.34.2+rke2r1".
func (r Release) Kubernetes() string { return r.values["kubernetes"] }

// MinUpgradableVersion is the oldest version that may upgrade to this one, or "" for any.
func (r Release) MinUpgradableVersion() string { return r.values["minUpgradableVersion"] }

type flattener struct {
	values  map[string]string
	visited int
}

func (f *flattener) add(key string, node *yaml.Node, depth int) error {
	if f.visited++; f.visited > maxReleaseValues || depth > maxReleaseDepth || len(key) > maxReleaseKey {
		return fmt.Errorf("line %d: %w: the limits are %d values, %d levels and keys of %d bytes; check that it is the right file",
			node.Line, ErrTooLarge, maxReleaseValues, maxReleaseDepth, maxReleaseKey)
	}
	prefix := key
	if prefix != "" {
		prefix += "."
	}
	switch node.Kind {
	case yaml.AliasNode:
		return f.add(key, node.Alias, depth+1)
	case yaml.MappingNode:
		for i := 0; i+1 < len(node.Content); i += 2 {
			if err := f.add(prefix+node.Content[i].Value, node.Content[i+1], depth+1); err != nil {
				return err
			}
		}
	case yaml.SequenceNode:
		for i, item := range node.Content {
			if err := f.add(prefix+strconv.Itoa(i), item, depth+1); err != nil {
				return err
			}
		}
	default:
		if earlier, ok := f.values[key]; ok && earlier != node.Value {
			return fmt.Errorf("line %d: key %s is given twice with different values; keep one", node.Line, excerpt(key))
		}
		f.values[key] = node.Value
	}
	return nil
}
