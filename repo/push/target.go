package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// Target is a registry, and a prefix for the repositories in it.
type Target struct {
	// Host may have a port.
	Host   string
	Prefix string
	// PlainHTTP allows a registry without TLS. One on this machine needs no such leave.
	PlainHTTP bool
}

// ParseTarget parses REGISTRY[/PREFIX], which may start with https:// or, for PlainHTTP, http://.
func ParseTarget(text string) (Target, error) {
	if strings.Contains(text, "@") {
		return Target{}, errors.New("the registry must hold no credentials or digest; use --username or `docker login`")
	}
	rest, plain := strings.CutPrefix(text, "http://")
	host, prefix, _ := strings.Cut(strings.TrimPrefix(rest, "https://"), "/")
	target := Target{Host: host, Prefix: strings.Trim(prefix, "/"), PlainHTTP: plain}
	_, hostErr := name.NewRegistry(host, name.StrictValidation)
	_, prefixErr := reference.WithName(path.Join("registry.invalid", target.Prefix, "image"))
	if hostErr != nil || strings.HasSuffix(host, ":") || prefixErr != nil || path.Clean("/"+target.Prefix) != "/"+target.Prefix {
		return Target{}, fmt.Errorf("%q is not a registry with an optional lower-case prefix, such as harbor.example.com/harvester", text)
	}
	return target, nil
}

// URL is the registry's, without the prefix.
func (t Target) URL() string {
	if t.PlainHTTP {
		return "http://" + t.Host
	}
	return "https://" + t.Host
}

// reference drops the image's origin host, as a mirror is asked without it.
func (t Target) reference(image string) (name.Reference, error) {
	var options []name.Option
	if t.PlainHTTP {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(t.Host, options...)
	if err != nil {
		return nil, err
	}
	repository, tag := metadata.SplitName(image)
	_, bare, _ := strings.Cut(repository, "/")
	if strings.Contains(tag, ":") {
		return registry.Repo(t.Prefix, bare).Digest(tag), nil
	}
	return registry.Repo(t.Prefix, bare).Tag(tag), nil
}

// Plan says where each image goes.
type Plan struct {
	Images []Image `json:"images"`
	// Projects are the first path elements, which Harbor wants created beforehand.
	Projects []string `json:"projects"`
	// WithoutProject lists the destinations with a path of one element, which Harbor refuses.
	WithoutProject []string `json:"withoutProject"`
	// Origins are the hosts that the images are named after, and so need a mirror entry.
	Origins []string `json:"origins"`

	target Target
}

// Image is one image of a Plan.
type Image struct {
	Name        string `json:"name"`
	Destination string `json:"destination"`
	// Digest is the manifest's, set once the registry has been seen to hold the whole image.
	Digest string `json:"digest,omitempty"`
	// Error says why the source could not supply the image.
	Error string `json:"error,omitempty"`

	reference name.Reference
}

// NewPlan places the images with these full names, without asking the registry. It needs an
// index only to refuse two different images that would land on one name.
func NewPlan(ctx context.Context, catalog *repo.Catalog, names []string, target Target) (Plan, error) {
	plan := Plan{Images: []Image{}, Projects: []string{}, WithoutProject: []string{}, Origins: []string{}, target: target}
	taken := map[string]string{}
	for _, image := range names {
		ref, err := target.reference(image)
		if err != nil {
			return Plan{}, err
		}
		if other, found := taken[ref.Name()]; found {
			first, firstErr := catalog.Image(ctx, other)
			second, secondErr := catalog.Image(ctx, image)
			if err := cmp.Or(firstErr, secondErr); err != nil {
				return Plan{}, err
			}
			if first.ID != second.ID {
				return Plan{}, fmt.Errorf("%s and %s differ and would both be %s; push them under different prefixes", other, image, ref.Name())
			}
		}
		taken[ref.Name()] = image
		plan.Images = append(plan.Images, Image{Name: image, Destination: ref.Name(), reference: ref})
		if project, _, found := strings.Cut(ref.Context().RepositoryStr(), "/"); found {
			plan.Projects = withSorted(plan.Projects, project)
		} else {
			plan.WithoutProject = withSorted(plan.WithoutProject, ref.Name())
		}
		origin, _, _ := strings.Cut(image, "/")
		plan.Origins = withSorted(plan.Origins, origin)
	}
	return plan, nil
}

func withSorted(set []string, item string) []string {
	at, found := slices.BinarySearch(set, item)
	if found {
		return set
	}
	return slices.Insert(set, at, item)
}

var errPlainHTTP = errors.New("plain HTTP was not asked for")

// tlsOnly stops go-containerregistry from falling back to plain HTTP, credentials and all,
// which it does for every private address.
type tlsOnly struct{ http.RoundTripper }

func (t tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if host := request.URL.Hostname(); request.URL.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, errPlainHTTP
	}
	return t.RoundTripper.RoundTrip(request)
}
