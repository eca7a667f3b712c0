package repo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalog"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
)

// UnpullableError is the answer that a node could not get an image. Any other error of CheckPull
// means that there is no answer.
type UnpullableError struct {
	// Reason is empty if the name is simply not there.
	Reason string
}

func (e *UnpullableError) Error() string {
	return strings.TrimSuffix("the image cannot be pulled: "+e.Reason, ": ")
}

// CheckPull returns nil if a node of an architecture can pull an image, named in full by tag or
// digest, from a registry of this catalog. An empty architecture accepts any. See UnpullableError.
func (c *Catalog) CheckPull(ctx context.Context, name, architecture string) error {
	return checkPull(ctx, c, name, architecture)
}

// CheckPull is [Catalog.CheckPull] for the repo's registry. It waits while the repo is indexing.
func (c *Client) CheckPull(ctx context.Context, name, architecture string) error {
	return checkPull(ctx, c, name, architecture)
}

// registry gives the documents that a pull begins with. It reports a document that it does not
// have, or has only in a damaged archive, as an *UnpullableError.
type registry interface {
	readDocument(ctx context.Context, request documentRequest, into any) error
}

// documentRequest is a request as containerd sends it to a mirror.
type documentRequest struct {
	host, path string
	// kind is "manifests" or "blobs".
	kind, reference string
}

// checkPull takes a pull's steps: from the name through any indexes to the manifest and its config.
// The layers need no look, because a catalog holds a manifest only together with all of them.
func checkPull(ctx context.Context, from registry, name, architecture string) error {
	if _, err := metadata.NormalizeName(name); err != nil {
		return &UnpullableError{"it is not an image name"}
	}
	repository, reference := metadata.SplitName(name)
	host, path, _ := strings.Cut(repository, "/")
	return checkManifest(ctx, from, documentRequest{host, path, "manifests", reference}, architecture, 0)
}

func checkManifest(ctx context.Context, from registry, request documentRequest, architecture string, depth int) error {
	var document oci.Manifest
	if err := from.readDocument(ctx, request, &document); err != nil {
		return err
	}
	if !document.IsIndex() {
		if !document.IsImage() {
			return &UnpullableError{fmt.Sprintf("it is an artifact (%s) and not an image", document.Kind())}
		}
		request.kind, request.reference = "blobs", document.Config.Digest.String()
		return checkConfig(ctx, from, request, architecture)
	}
	// An amd64 node can run a 386 image, but takes that only if the index offers no amd64 one.
	native := func(child ocispec.Descriptor) bool {
		return child.Platform != nil && child.Platform.Architecture == architecture
	}
	if slices.ContainsFunc(document.Manifests, native) {
		document.Manifests = slices.DeleteFunc(document.Manifests, func(child ocispec.Descriptor) bool { return !native(child) })
	}
	for _, child := range document.Manifests {
		if depth == oci.MaxIndexDepth || oci.IsAttestation(child) || child.Platform != nil && !catalog.RunsOn(*child.Platform, architecture) {
			continue
		}
		request.reference = child.Digest.String()
		err := checkManifest(ctx, from, request, architecture, depth+1)
		if refusal, ok := errors.AsType[*UnpullableError](err); !ok || refusal.Reason != "" {
			return err
		}
		if architecture != "" { // A node asks for the first that fits it, and for no other.
			break
		}
	}
	return &UnpullableError{fmt.Sprintf("its index is there, but not its image for linux/%s", architecture)}
}

func checkConfig(ctx context.Context, from registry, request documentRequest, architecture string) error {
	var platform ocispec.Platform
	if err := from.readDocument(ctx, request, &platform); err != nil {
		return err
	}
	if !catalog.RunsOn(platform, architecture) {
		return &UnpullableError{fmt.Sprintf("it is there only for %s/%s, and the nodes are %s", platform.OS, platform.Architecture, architecture)}
	}
	return nil
}

func (c *Catalog) readDocument(ctx context.Context, request documentRequest, into any) error {
	blob, err := c.openDocument(ctx, request)
	failure, failed := errors.AsType[*ArchiveError](err)
	switch {
	case errors.Is(err, ErrUnknown):
		return &UnpullableError{}
	case failed && !failure.Temporary:
		return &UnpullableError{err.Error()}
	case err != nil:
		return err
	}
	defer blob.Close()
	return json.NewDecoder(blob).Decode(into)
}

func (c *Client) readDocument(ctx context.Context, request documentRequest, into any) error {
	target := c.base.JoinPath("v2", request.path, request.kind, request.reference)
	// A probe is not recorded as a node's miss.
	target.RawQuery = url.Values{"ns": {request.host}, "probe": {"1"}}.Encode()
	location := httpio.RedactURL(target.String())
	retrier := httpio.Retrier{Limits: c.retryLimits(), OnRetry: c.OnRetry}
	return retrier.Do(ctx, func() error {
		get, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
		if err != nil {
			return httpio.Permanent(err)
		}
		response, err := httpio.Do(c.http, get)
		if err != nil {
			return fmt.Errorf("%s: %w", location, err)
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return registryRefusal(location, response)
		}
		if err := json.NewDecoder(io.LimitReader(response.Body, oci.MaxDocumentSize)).Decode(into); err != nil {
			return httpio.Permanent(fmt.Errorf("%s %w (%w)", c.URL(), ErrNotRepo, err))
		}
		return nil
	})
}

// registryRefusal takes only the registry's own JSON for an answer. A proxy sends the same status codes.
func registryRefusal(location string, response *http.Response) error {
	status := newStatusError(location, response)
	fromRegistry := status.Message != "" && strings.HasPrefix(response.Header.Get("Content-Type"), "application/json")
	switch {
	case status.Code == http.StatusServiceUnavailable:
		return status
	case fromRegistry && status.Code == http.StatusNotFound:
		return httpio.Permanent(&UnpullableError{})
	case fromRegistry && status.Code == http.StatusInternalServerError:
		return httpio.Permanent(&UnpullableError{status.Message})
	}
	return httpio.Permanent(status)
}

func (c *Catalog) openDocument(ctx context.Context, request documentRequest) (*Blob, error) {
	repository, err := c.Resolve(ctx, request.path, request.host)
	if err != nil {
		return nil, err
	}
	if request.kind == "blobs" {
		return c.OpenBlob(ctx, repository, digest.Digest(request.reference))
	}
	return c.OpenManifest(ctx, repository, request.reference, false)
}
