package pull

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
)

var nextPage = regexp.MustCompile(`<([^>]+)>\s*;\s*rel="?next\b`)

// attachedTo returns the names of what signs or describes a manifest: its referrers by their
// digests, and cosign's tags.
func (r *repository) attachedTo(ctx context.Context, subject digest.Digest) ([]string, error) {
	found, errs := make([][]string, len(oci.CosignSuffixes)+1), make([]error, len(oci.CosignSuffixes)+1)
	forEach(found, len(found), func(i int) {
		if i == len(oci.CosignSuffixes) {
			found[i], errs[i] = r.referrers(ctx, subject)
			return
		}
		tag := oci.ReferrersTag(subject) + oci.CosignSuffixes[i]
		if exists, err := r.hasTag(ctx, tag); exists {
			found[i] = []string{r.name + ":" + tag}
		} else {
			errs[i] = err
		}
	})
	return slices.Concat(found...), cmp.Or(errs...)
}

// hasTag uses HEAD, which Docker Hub does not count against its limit.
func (r *repository) hasTag(ctx context.Context, tag string) (bool, error) {
	_, _, err := r.get(ctx, http.MethodHead, "manifests/"+tag)
	if isAbsent(err) {
		return false, nil
	}
	return err == nil, err
}

// referrers asks the referrers API or, in a registry without that, the tag that stands in for it.
func (r *repository) referrers(ctx context.Context, subject digest.Digest) ([]string, error) {
	if !r.noReferrersAPI.Load() {
		names, err := r.listed(ctx, "referrers/"+subject.String())
		if !isAbsent(err) && !errors.Is(err, errNotAnIndex) {
			return names, err
		}
		r.noReferrersAPI.Store(true)
	}
	if exists, err := r.hasTag(ctx, oci.ReferrersTag(subject)); !exists {
		return nil, err
	}
	names, err := r.listed(ctx, "manifests/"+oci.ReferrersTag(subject))
	if errors.Is(err, errNotAnIndex) {
		return nil, nil
	}
	return names, err
}

var errNotAnIndex = errors.New("the answer is not an index")

// listed returns the names of the manifests in an index, which may come in pages.
func (r *repository) listed(ctx context.Context, location string) (names []string, err error) {
	for range maxManifests {
		text, header, err := r.get(ctx, http.MethodGet, location)
		if err != nil {
			return nil, err
		}
		index, err := oci.ParseManifest(text)
		if err != nil || !index.IsIndex() {
			return nil, errNotAnIndex
		}
		for _, referrer := range index.Manifests {
			names = append(names, r.name+"@"+referrer.Digest.String())
		}
		next := nextPage.FindStringSubmatch(header.Get("Link"))
		if next == nil {
			return names, nil
		}
		location = next[1]
	}
	return nil, fmt.Errorf("its list of referrers has more than %d pages", maxManifests)
}
