package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/yamlerr"
)

// VersionNamespace is where Harvester looks for Versions.
const VersionNamespace = "harvester-system"

// Version is Harvester's Version resource, published beside an ISO as version.yaml.
type Version struct {
	Name string
	// Namespace is VersionNamespace unless the file says otherwise.
	Namespace string
	ISOURL    string
	// ISOChecksum is a SHA-512 in lower-case hex, or "".
	ISOChecksum string
	// ReleaseDate has the form YYYYMMDD.
	ReleaseDate          string
	MinUpgradableVersion string
	Tags                 []string
}

type versionDocument struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name      string `yaml:"name"`
		Namespace string `yaml:"namespace"`
	} `yaml:"metadata"`
	Spec versionSpec `yaml:"spec"`
}

type versionSpec struct {
	ISOChecksum          quoted   `yaml:"isoChecksum,omitempty"`
	ISOURL               string   `yaml:"isoURL"`
	ReleaseDate          quoted   `yaml:"releaseDate,omitempty"`
	MinUpgradableVersion string   `yaml:"minUpgradableVersion,omitempty"`
	Tags                 []string `yaml:"tags,omitempty"`
}

// quoted is always written in quotes, because kubectl would otherwise read it as a number.
type quoted string

func (q quoted) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.SingleQuotedStyle, Value: string(q)}, nil
}

// ParseVersion parses a version.yaml. Other resources in the file are ignored.
func ParseVersion(data []byte) (Version, error) {
	document, err := findVersionDocument(data)
	if err != nil {
		return Version{}, err
	}
	version := Version{
		Name:                 strings.TrimSpace(document.Metadata.Name),
		Namespace:            strings.TrimSpace(document.Metadata.Namespace),
		ISOURL:               strings.TrimSpace(document.Spec.ISOURL),
		ReleaseDate:          strings.TrimSpace(string(document.Spec.ReleaseDate)),
		MinUpgradableVersion: strings.TrimSpace(document.Spec.MinUpgradableVersion),
		Tags:                 document.Spec.Tags,
	}
	if version.Namespace == "" {
		version.Namespace = VersionNamespace
	}
	if version.Name == "" {
		return Version{}, errors.New("metadata.name is missing; set it to the release's version")
	}
	// The URL is left out of the message, since it can hold a password.
	if u, err := url.Parse(version.ISOURL); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return Version{}, errors.New("spec.isoURL is missing or is not an http or https URL; set it to the ISO's address")
	}
	if sum := strings.TrimSpace(string(document.Spec.ISOChecksum)); sum != "" {
		if version.ISOChecksum, err = ParseSHA512(sum); err != nil {
			return Version{}, fmt.Errorf("spec.isoChecksum: %w", err)
		}
	}
	return version, nil
}

func findVersionDocument(data []byte) (*versionDocument, error) {
	mappings, err := parseMappings(data)
	if err != nil {
		return nil, err
	}
	var found *versionDocument
	for _, mapping := range mappings {
		var header struct{ Kind string }
		if err := mapping.Decode(&header); err != nil {
			return nil, yamlerr.OneLine(err)
		}
		if header.Kind != "Version" {
			continue
		}
		if found != nil {
			return nil, fmt.Errorf("line %d: a second Version; keep only the one you want", mapping.Line)
		}
		var strict struct{ Spec map[string]yaml.Node }
		if err := errors.Join(mapping.Decode(&found), mapping.Decode(&strict)); err != nil {
			return nil, yamlerr.OneLine(err)
		}
		// A misspelt checksum key would otherwise turn verification off unnoticed.
		for key, node := range strict.Spec {
			if key != "isoChecksum" && strings.Contains(strings.ToLower(key), "checksum") {
				return nil, fmt.Errorf("line %d: unknown key %s; write isoChecksum", node.Line, excerpt(key))
			}
		}
	}
	if found == nil {
		return nil, errors.New(`no resource with "kind: Version"; check that it is the release's version.yaml`)
	}
	return found, nil
}

// Render returns the Version as a manifest for `kubectl create -f`.
func (v Version) Render() ([]byte, error) {
	document := versionDocument{APIVersion: "harvesterhci.io/v1beta1", Kind: "Version", Spec: versionSpec{
		ISOChecksum: quoted(strings.ToLower(v.ISOChecksum)), ISOURL: v.ISOURL, ReleaseDate: quoted(v.ReleaseDate),
		MinUpgradableVersion: v.MinUpgradableVersion, Tags: v.Tags,
	}}
	document.Metadata.Name, document.Metadata.Namespace = v.Name, v.Namespace
	if v.Namespace == "" {
		document.Metadata.Namespace = VersionNamespace
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(document), encoder.Close()); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}
