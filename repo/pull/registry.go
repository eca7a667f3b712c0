package pull

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/semaphore"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/registryhttp"
)

var manifestTypes = strings.Join([]string{
	ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest, string(types.DockerManifestList), string(types.DockerManifestSchema2),
}, ", ")

// registries logs in once to each repository. go-containerregistry does that and renews tokens.
// The requests are our own, because its downloads cannot resume.
type registries struct {
	Options
	// requests bounds the requests for manifests.
	requests *semaphore.Weighted
	// hosts and logins hold a sync.OnceValues for each host and for each repository.
	hosts, logins sync.Map
}

func newRegistries(opts Options) *registries {
	opts.Transport = transport.NewUserAgent(opts.Transport, "isotool")
	if !opts.PlainHTTP {
		opts.Transport = registryhttp.TLSOnly{RoundTripper: opts.Transport}
	}
	return &registries{Options: opts, requests: semaphore.NewWeighted(int64(opts.Jobs))}
}

// repository is one repository of a registry, with the credentials for it.
type repository struct {
	*registries
	// name is the full name, and url ends in a slash.
	name, host, url string
	client          *http.Client
	// noReferrersAPI is set once the registry has shown that it lacks the API.
	noReferrersAPI atomic.Bool
}

func (r *registries) open(ctx context.Context, fullName string) (*repository, error) {
	login, _ := r.logins.LoadOrStore(fullName, sync.OnceValues(func() (*repository, error) { return r.login(ctx, fullName) }))
	return login.(func() (*repository, error))()
}

func (r *registries) login(ctx context.Context, fullName string) (*repository, error) {
	host, path, _ := strings.Cut(fullName, "/")
	var options []name.Option
	if r.PlainHTTP || host == "localhost" || strings.HasPrefix(host, "127.") {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(host, options...)
	if err != nil {
		return nil, err
	}
	opened := &repository{registries: r, name: fullName, host: host, url: "https://" + registry.RegistryStr() + "/v2/" + path + "/"}
	// A host that is out of reach costs one round of retries, however many names it has.
	connect, _ := r.hosts.LoadOrStore(host, sync.OnceValues(func() (http.RoundTripper, error) {
		paced := registryhttp.NewTransport(r.Transport)
		return paced, opened.retry(ctx, func() error {
			_, err := transport.Ping(ctx, registry, paced)
			return err
		})
	}))
	paced, err := connect.(func() (http.RoundTripper, error))()
	if errors.Is(err, http.ErrSchemeMismatch) && !r.PlainHTTP {
		return nil, ErrNoTLS
	} else if err != nil {
		return nil, err
	}
	credentials, err := authn.Resolve(ctx, r.Keychain, registry.Repo(path))
	if err != nil {
		return nil, fmt.Errorf("cannot read the credentials for %s: %w; correct Docker's config.json", host, err)
	}
	return opened, opened.retry(ctx, func() error {
		// This transport also changes the scheme to the one that the registry speaks.
		authorized, err := transport.NewWithContext(ctx, registry, credentials, paced, []string{registry.Repo(path).Scope(transport.PullScope)})
		opened.client = &http.Client{Transport: explained{authorized, host}}
		return err
	})
}

// explained makes a token service's refusal in the middle of a request one that the retry rule can judge.
type explained struct {
	authorized http.RoundTripper
	host       string
}

func (e explained) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := e.authorized.RoundTrip(request)
	if errors.Is(err, registryhttp.ErrPlainHTTP) {
		return nil, httpio.Permanent(fmt.Errorf("%w where it redirects to", ErrNoTLS))
	}
	return response, explain(e.host, err)
}

func (r *repository) retry(ctx context.Context, try func() error) error {
	retrier := httpio.Retrier{Limits: r.Retries}
	return retrier.Do(ctx, func() error {
		err := explain(r.host, try())
		if statusOf(err) == http.StatusTooManyRequests {
			return httpio.Permanent(err) // The transport has waited already.
		}
		return err
	})
}

func (r *repository) refusal(response *http.Response) error {
	return explain(r.host, transport.CheckError(response))
}

// get reads a small document. location is relative to the repository's URL, or absolute.
func (r *repository) get(ctx context.Context, method, location string) (text []byte, header http.Header, err error) {
	if err := r.requests.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer r.requests.Release(1)
	err = r.retry(ctx, func() error {
		request, err := http.NewRequestWithContext(ctx, method, r.url, nil)
		if err == nil {
			request.URL, err = request.URL.Parse(location)
		}
		if err != nil {
			return httpio.Permanent(err)
		}
		request.Host = request.URL.Host
		request.Header.Set("Accept", manifestTypes)
		response, err := httpio.Do(r.client, request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if header = response.Header; response.StatusCode != http.StatusOK {
			return r.refusal(response)
		}
		if text, err = io.ReadAll(io.LimitReader(response.Body, oci.MaxDocumentSize+1)); len(text) > oci.MaxDocumentSize {
			return httpio.Permanent(fmt.Errorf("%s has more than %d bytes, which no manifest or config has", location, oci.MaxDocumentSize))
		}
		return err
	})
	return text, header, err
}

// document reads a manifest or a config, and checks it against the digest that was asked for.
// For a tag, that is the digest which the registry states.
func (r *repository) document(ctx context.Context, kind, reference string) ([]byte, error) {
	text, header, err := r.get(ctx, http.MethodGet, kind+"/"+reference)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(header.Get("Content-Type"), "application/vnd.docker.distribution.manifest.v1+") {
		return nil, errors.New("it has a manifest of schema 1, which containerd 2 cannot pull; push it again with a current Docker")
	}
	wanted := digest.Digest(reference)
	if !strings.Contains(reference, ":") {
		wanted = digest.Digest(header.Get("Docker-Content-Digest"))
	}
	if strings.HasPrefix(wanted.String(), "sha256:") && digest.FromBytes(text) != wanted {
		return nil, r.wrongBytes(wanted)
	}
	return text, nil
}

func (r *repository) wrongBytes(wanted digest.Digest) error {
	return fmt.Errorf("what %s sent for %s has another digest; check the registry and any proxy on the way", r.host, wanted)
}

// openBlob reads a blob from offset on, and asks for the rest whenever the transfer breaks.
func (r *repository) openBlob(ctx context.Context, blob digest.Digest, offset, size int64) (io.ReadCloser, error) {
	reader, err := httpio.Open(ctx, httpio.Request{Client: r.client, URL: r.url + "blobs/" + blob.String(), Offset: offset, Limits: r.Retries, Refusal: r.refusal})
	if err != nil {
		return nil, err
	}
	reader.ExpectAtLeast(size)
	return reader, nil
}
