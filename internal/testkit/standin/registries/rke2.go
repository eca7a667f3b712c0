// Package registries stands in for what carries a registry configuration to containerd: Harvester's
// controller of Setting containerd-registry, Rancher, and RKE2. It follows their source, and shares
// no code with metadata/mirror.
package registries

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2" // RKE2 reads registries.yaml with this version.
)

// File is a registries.yaml. In JSON it is the Setting's value.
type File struct {
	Mirrors map[string]Mirror
	Configs map[string]Config
}

// Mirror is the entry of one origin.
type Mirror struct {
	Endpoints []string          `yaml:"endpoint"`
	Rewrites  map[string]string `yaml:"rewrite"`
}

// Config says how to reach one host.
type Config struct {
	Auth *struct{ Username, Password string }
	TLS  *struct {
		InsecureSkipVerify bool `yaml:"insecure_skip_verify"`
	}
}

// Parse reads a registries.yaml.
func Parse(content string) (file File, err error) {
	err = yaml.Unmarshal([]byte(content), &file)
	return file, err
}

// Host is a table of a hosts.toml.
type Host struct {
	// URL includes the path that takes the place of /v2.
	URL      string
	Rewrites map[string]string
	Config
}

// Rewrite returns the name that RKE2's containerd asks the host for. As there, the rules have no order.
func (h Host) Rewrite(repository string) string {
	for pattern, replacement := range h.Rewrites {
		if rule, err := regexp.Compile(pattern); err == nil && rule.ReplaceAllString(repository, replacement) != repository {
			return rule.ReplaceAllString(repository, replacement)
		}
	}
	return repository
}

// Hosts holds the mirrors of each directory in certs.d. The origin itself comes after them.
type Hosts map[string][]Host

const fallbackDir = "_default"

// Hosts returns the files that RKE2 writes. It writes none that would hold only defaults.
func (f File) Hosts() Hosts {
	hosts := Hosts{}
	for name, config := range f.Configs {
		if config != (Config{}) {
			hosts[name] = nil
		}
	}
	for name, mirror := range f.Mirrors {
		for i, endpoint := range mirror.Endpoints {
			address, host := normalize(endpoint)
			itself, _ := normalize(name)
			isDefault := address == itself && i == len(mirror.Endpoints)-1 && len(mirror.Rewrites) == 0
			if address != "" && !isDefault && !slices.ContainsFunc(hosts[name], func(h Host) bool { return h.URL == address }) {
				hosts[name] = append(hosts[name], Host{address, mirror.Rewrites, f.Configs[host]})
			}
		}
	}
	if mirrors, found := hosts["*"]; found {
		hosts[fallbackDir] = mirrors
		delete(hosts, "*")
	}
	return hosts
}

func normalize(endpoint string) (address, host string) {
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	parsed, err := url.Parse(strings.Replace(endpoint, "//registry-1.docker.io", "//docker.io", 1))
	if err != nil {
		return "", ""
	}
	if parsed.Path == "" || parsed.Path == "/" {
		parsed.Path = "/v2"
	}
	parsed.Path = path.Clean(parsed.Path)
	return parsed.String(), parsed.Host
}

// For returns the mirrors that containerd tries for an origin.
func (h Hosts) For(origin string) []Host {
	if mirrors, found := h[origin]; found {
		return mirrors
	}
	return h[fallbackDir]
}

// Write writes the files below dir. A server, if given, takes the place of every origin. Rewrites are
// left out, since only RKE2's fork of containerd knows them, and a login becomes a header, since
// ctr does not read the CRI's configuration.
func (h Hosts) Write(dir, server string) error {
	for name, mirrors := range h {
		content := fmt.Appendf(nil, "server = %q\n", server)
		for _, host := range mirrors {
			content = fmt.Appendf(content, "[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\n", host.URL)
			if host.TLS != nil && host.TLS.InsecureSkipVerify {
				content = append(content, "skip_verify = true\n"...)
			}
			if host.Auth != nil && host.Auth.Username != "" {
				login := base64.StdEncoding.EncodeToString([]byte(host.Auth.Username + ":" + host.Auth.Password))
				content = fmt.Appendf(content, "[host.%q.header]\nAuthorization = \"Basic %s\"\n", host.URL, login)
			}
		}
		if err := errors.Join(os.MkdirAll(filepath.Join(dir, name), 0o755), os.WriteFile(filepath.Join(dir, name, "hosts.toml"), content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}
