// Package mirror writes the configuration that makes a Harvester cluster, an RKE2 node or a
// plain containerd pull through a registry mirror, merged into what they already have.
package mirror

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Format is one of the places where a mirror is configured.
type Format string

// The formats.
const (
	// Setting is Harvester's containerd-registry Setting.
	Setting Format = "setting"
	// RegistriesYAML is /etc/rancher/rke2/registries.yaml.
	RegistriesYAML Format = "registries.yaml"
	// HostsTOML is one registry's file under containerd's certs.d.
	HostsTOML Format = "hosts.toml"
)

// MaxExistingSize bounds a configuration to merge with. Real ones are about 1 KB.
const MaxExistingSize = 1 << 20

// HarvesterOrigins returns the registries that Harvester's images are named after.
func HarvesterOrigins() []string {
	return []string{"docker.io", "ghcr.io", "registry.k8s.io", "registry.suse.com"}
}

// Mirror describes a server to pull through.
type Mirror struct {
	// URL is the address at which the nodes reach the server.
	URL string
	// Origins are the registries to mirror; "*" is all. The default is HarvesterOrigins.
	Origins []string
	// Prefix goes before each repository's path on the server.
	Prefix             string
	Username, Password string
	// NodeCAFile is the path, on the nodes, of the CA that signed the server's certificate.
	NodeCAFile         string
	InsecureSkipVerify bool
	// Credentials are put back into a Setting, from which Harvester hides them.
	Credentials Credentials
}

// Config is a rendered configuration.
type Config struct {
	Format  Format `json:"format"`
	Content string `json:"content"`
	// Warnings are for the person who is about to apply it.
	Warnings []string `json:"warnings"`
	// Changes lists each way in which Content means something else than the existing text.
	// It holds no password.
	Changes []string `json:"changes"`
	// HiddenCredentials names the hosts whose passwords, if they have any, are erased by
	// applying this Setting. Mirror.Credentials gives them again.
	HiddenCredentials []string `json:"hiddenCredentials,omitempty"`
}

// ErrInvalid marks a Mirror that cannot be configured, as opposed to a fault in the existing text.
var ErrInvalid = errors.New("invalid mirror")

// ErrOtherFormat marks existing text that is not in the Format that was asked for.
var ErrOtherFormat = errors.New("it is in another format")

var (
	lineEnds      = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")
	prefixForm    = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*$`)
	underDockerIO = regexp.MustCompile(`(?i)(^|\.)docker\.io$`)
)

// Render returns the configuration for m, merged into existing, which may be empty. The mirror
// comes first among each origin's endpoints, and every endpoint that an origin had is still asked
// for the same names. Where that cannot be, it is an error. Rendering again changes nothing.
func (m Mirror) Render(format Format, existing string) (Config, error) {
	r := &renderer{Mirror: m, config: Config{Format: format, Warnings: []string{}, Changes: []string{}}}
	if err := r.prepare(); err != nil {
		return Config{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if !utf8.ValidString(existing) {
		return Config{}, errors.New("it is not UTF-8, so the passwords in it cannot be read safely; save it as UTF-8")
	}
	existing = lineEnds.Replace(existing)
	var err error
	switch format {
	case Setting:
		r.config.Content, err = r.setting(existing)
	case RegistriesYAML:
		r.config.Content, err = r.registriesYAML(existing)
	case HostsTOML:
		r.config.Content, err = r.hostsTOML(existing)
	default:
		err = fmt.Errorf("%w: the format is %s, %s or %s", ErrInvalid, Setting, RegistriesYAML, HostsTOML)
	}
	if err != nil {
		return Config{}, err
	}
	return r.config, nil
}

// Rewrite returns the rule that puts prefix before every repository's path.
func Rewrite(prefix string) (pattern, replacement string) { return "^(.*)$", prefix + "/$1" }

type renderer struct {
	Mirror
	server *url.URL
	// namedOrigins are the origins that the caller gave, as opposed to the default ones.
	namedOrigins []string
	config       Config
}

func (r *renderer) warn(format string, args ...any) {
	r.config.Warnings = append(r.config.Warnings, fmt.Sprintf(format, args...))
}

func (r *renderer) changed(format string, args ...any) {
	r.config.Changes = append(r.config.Changes, fmt.Sprintf(format, args...))
}

func (r *renderer) prepare() error {
	server, err := url.Parse(r.URL)
	if err != nil || server.Hostname() == "" || server.Scheme != "http" && server.Scheme != "https" {
		return errors.New("give the server's URL with its scheme, such as http://10.0.0.5:8080")
	}
	if server.User != nil {
		r.Username = server.User.Username()
		r.Password, _ = server.User.Password()
	}
	base := strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(server.Path, "/"), "/harvester-iso"), "/v2")
	r.server = &url.URL{Scheme: server.Scheme, Host: server.Host, Path: base}
	r.Prefix = strings.Trim(r.Prefix, "/")
	if r.Prefix != "" && !prefixForm.MatchString(r.Prefix) {
		return fmt.Errorf("the prefix %q cannot start an image's path; give a path in lower case, such as harvester, without the registry's address", r.Prefix)
	}
	if r.Credentials != nil && r.config.Format != Setting {
		return errors.New("only a Setting has hidden credentials to give again")
	}
	if r.namedOrigins = r.Origins; len(r.Origins) == 0 {
		r.Origins = HarvesterOrigins()
	}
	for _, origin := range r.Origins {
		if origin == "" || strings.ContainsAny(origin, "/ ") {
			return fmt.Errorf("%q is not a registry host such as docker.io", origin)
		}
	}
	r.warnIfOutOfReach()
	if r.Username != "" {
		r.warn("The output holds the server's credentials; keep it as you would a password.")
	}
	return nil
}

// warnIfOutOfReach names what is valid, and yet likely to keep the nodes' pulls from the server.
func (r *renderer) warnIfOutOfReach() {
	for _, origin := range r.Origins {
		if underDockerIO.MatchString(origin) && !slices.Contains(r.Origins, dockerHub) {
			r.warn("Nodes look up the mirror for Docker Hub's images under docker.io, not %s.", origin)
		}
	}
	if base := r.server.Path; base != "" && !strings.HasSuffix(path.Dir(base), "/releases") {
		r.warn("Nodes will ask %s, which is right only if a proxy serves the registry under %s. "+
			"If the images were pushed under that path, give it as the prefix and not in the URL.", r.endpoint(), base)
	}
	switch host := r.server.Hostname(); {
	case host == "localhost", host == "::1", host == "::", host == "0.0.0.0", strings.HasPrefix(host, "127."):
		r.warn("On a node, %s is the node itself. Give an address at which the nodes reach the server.", host)
	case strings.HasSuffix(host, ".svc"), strings.HasSuffix(host, ".cluster.local"):
		r.warn("containerd uses the node's resolver, which does not know Service names such as %s.", host)
	}
}
