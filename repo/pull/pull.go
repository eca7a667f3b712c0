// Package pull collects images and other artifacts from registries into an OCI layout directory.
// Every manifest is kept byte for byte, so digests and signatures stay valid.
package pull

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// DefaultJobs is the number of requests at a time.
const DefaultJobs = 8

// Options configures Run. The zero value works.
type Options struct {
	// Platforms limits what is taken from an index, which itself is kept whole. Without any, all are taken.
	Platforms []ocispec.Platform
	// SkipReferrers leaves out signatures, SBOMs and whatever else is attached to an image.
	SkipReferrers bool
	// PlainHTTP allows registries without TLS. Loopback registries may use plain HTTP without it.
	PlainHTTP bool
	// Transport defaults to that of httpio.NewClient.
	Transport http.RoundTripper
	// Keychain defaults to Docker's and Podman's credentials.
	Keychain authn.Keychain
	// Jobs defaults to DefaultJobs.
	Jobs int
	// Retries defaults to httpio.ShortRetries. Bytes that arrive renew it.
	Retries httpio.Limits
	// Progress, if not nil, is told the bytes dealt with and their total. It is called from several goroutines.
	Progress func(done, total int64)
}

// Result says what became of each name.
type Result struct {
	Images []Image `json:"images"`
	// BlobsDownloaded and BlobsReused count layers and configs, each once. A reused one was in the
	// layout already, and has matched its digest.
	BlobsDownloaded int64 `json:"blobsDownloaded"`
	BlobsReused     int64 `json:"blobsReused"`
	BytesDownloaded int64 `json:"bytesDownloaded"`
}

// Image is one name of a Result.
type Image struct {
	Name string `json:"name"`
	// Digest is what the registry has under the name. It is set once all of that is in the layout.
	Digest digest.Digest `json:"digest,omitempty"`
	// Replaced is the other digest that the layout had under the name, if it had one.
	Replaced digest.Digest `json:"replaced,omitempty"`
	// Platforms are those that were taken.
	Platforms []string `json:"platforms,omitempty"`
	// MissingPlatforms are those that were asked for and that the image is not built for.
	MissingPlatforms []string `json:"missingPlatforms,omitempty"`
	// Referrers names the signatures and other attachments that came with it.
	Referrers []string `json:"referrers,omitempty"`
	// Size counts every blob of the image, shared or not.
	Size int64 `json:"size"`
	// Error is the text of Err, which says why the image is not in the layout or, if Digest is
	// set, why something that is attached to it is not.
	Error string `json:"error,omitempty"`
	Err   error  `json:"-"`
}

// Run adds the names to the layout in dir, and creates that if dir is absent or empty. A name that
// fails gets an Err, and the others go on. If ctx ends, the layout keeps what is complete, and the
// next Run goes on from the last byte. Run deletes nothing but its own unfinished files.
func Run(ctx context.Context, dir string, names []string, opts Options) (Result, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return Result{}, err
	}
	result := Result{Images: []Image{}}
	seen := map[string]bool{}
	for _, name := range names {
		if name, err = metadata.NormalizeName(name); err != nil {
			return Result{}, err
		}
		if !seen[name] {
			seen[name], result.Images = true, append(result.Images, Image{Name: name})
		}
	}
	into, err := openLayout(dir)
	if err != nil {
		return Result{}, err
	}
	defer into.close()

	// All manifests come first, so that the total is known before any layer is written.
	from, plans := newRegistries(opts), make([]*plan, len(result.Images))
	forEach(plans, opts.Jobs, func(i int) { plans[i] = newPlan(ctx, from, into, result.Images[i].Name, opts) })
	downloads := newDownloader(into, plans, opts)
	if err := downloads.requireSpace(); err != nil {
		return Result{}, err
	}
	forEach(plans, opts.Jobs, func(i int) { plans[i].download(ctx, downloads) })

	for i, plan := range plans {
		plan.record(into, &result.Images[i])
	}
	result.BlobsDownloaded, result.BlobsReused, result.BytesDownloaded = downloads.fetched.Load(), downloads.reused.Load(), downloads.received.Load()
	return result, errors.Join(into.writeIndex(), ctx.Err())
}

func (o Options) withDefaults() (Options, error) {
	o.Jobs, o.Retries = cmp.Or(max(o.Jobs, 0), DefaultJobs), cmp.Or(o.Retries, httpio.ShortRetries())
	if o.Keychain == nil {
		o.Keychain = authn.DefaultKeychain
	}
	if o.Transport == nil {
		client, err := httpio.NewClient(httpio.ClientOptions{})
		if err != nil {
			return o, err
		}
		o.Transport = client.Transport
	}
	return o, nil
}

// forEach calls do with each index of items, for at most limit of them at a time.
func forEach[T any](items []T, limit int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(limit)
	for i := range items {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait() // No call returns an error.
}

// download stores the image, and then each thing that is attached to it.
func (p *plan) download(ctx context.Context, downloads *downloader) {
	for _, tree := range p.trees {
		if tree.err == nil {
			tree.err = cmp.Or(p.trees[0].err, downloads.store(ctx, p.repository, tree))
		}
	}
}

// record names in the layout what is complete, and reports on it.
func (p *plan) record(into *layout, image *Image) {
	top := p.trees[0]
	if image.Err = top.err; image.Err == nil {
		image.Digest, image.Replaced, image.Size = top.root.Digest, into.name(top.name, top.root), top.size()
		image.Platforms, image.MissingPlatforms, image.Err = top.platforms, p.missingPlatforms, p.referrersErr
		for _, attached := range p.trees[1:] {
			if attached.err != nil {
				image.Err = cmp.Or(image.Err, fmt.Errorf("%w: %s: %w", ErrReferrers, attached.name, attached.err))
				continue
			}
			into.name(attached.name, attached.root)
			image.Referrers = append(image.Referrers, attached.name)
		}
		slices.Sort(image.Referrers)
	}
	if _, unreachable := errors.AsType[*net.OpError](image.Err); unreachable || errors.Is(image.Err, httpio.ErrStalled) {
		image.Err = fmt.Errorf("%w; check the network and any proxy, then run it again", image.Err)
	}
	if image.Err != nil {
		image.Error = image.Err.Error()
	}
}
