package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/extras"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/workloads"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// WorkloadsResult says which images an offline site would lack. It is a yes only if both Missing
// and NotUnderstood are empty.
type WorkloadsResult struct {
	// WorkloadImages counts the images that the workloads name.
	WorkloadImages *int `json:"workloadImages,omitempty"`
	// LookedAt counts the workloads by kind. It shows a kind that the dump has left out.
	LookedAt map[string]int `json:"lookedAt,omitempty"`
	// Missing gives each image with the workloads that would still name it after the upgrade.
	Missing []preload.WorkloadImage `json:"missing,omitzero"`
	// Replaced names the images of the cluster's release that only Harvester's own workloads use.
	Replaced []string `json:"replaced,omitempty"`
	// NotUnderstood lists the objects that may name more images than were found.
	NotUnderstood []UnclearObject `json:"notUnderstood,omitempty"`
	// Warnings names the files and images that are of no use to the nodes, and what was not checked.
	Warnings []string `json:"warnings,omitempty"`
	// FromNotListed reports that the release has no image list for the cluster's version, so
	// that Missing includes the images of the cluster's own release.
	FromNotListed bool `json:"-"`
}

// UnclearObject is an object that could not be understood.
type UnclearObject struct {
	// Object has a form such as "CronJob default/backup".
	Object  string `json:"object"`
	Problem string `json:"problem"`
}

// CheckWorkloads tells which images the workloads could not pull from a repo after an upgrade from
// the version from. With an empty version, no image counts as replaced.
func CheckWorkloads(ctx context.Context, found []workloads.Workload, mirror *repo.Client, from string) (WorkloadsResult, error) {
	release, err := mirror.Release(ctx)
	if err != nil {
		return WorkloadsResult{}, err
	}
	s := &source{name: mirror.URL(), remote: mirror, release: release}
	return s.checkWorkloads(ctx, found, from, site{registries: []registry{mirror}, architecture: release.Architecture})
}

// registry is a catalog or a repo.
type registry interface {
	CheckPull(ctx context.Context, name, architecture string) error
}

// site is what an offline cluster can pull from.
type site struct {
	// registries are in the order in which a mirror of them all would look a name up.
	registries   []registry
	architecture string
	warnings     []string
}

// checkWithExtras checks workloads against a mirror of the source and the request's extras.
func (s *source) checkWithExtras(ctx context.Context, request CheckRequest, options Options) (WorkloadsResult, error) {
	indexer := options.newIndexer()
	defer indexer.Close()
	offline, from := site{architecture: s.release.Architecture}, ""
	if request.Cluster != nil {
		offline.architecture, from = cmp.Or(offline.architecture, request.Cluster.Architecture), request.Cluster.Version
	}
	opened, err := extras.Open(indexer, request.Extras, offline.architecture)
	if err != nil {
		return WorkloadsResult{}, err
	}
	offline.warnings = opened.Warnings
	for _, catalog := range opened.Catalogs {
		if err := options.index(ctx, catalog); err != nil {
			return WorkloadsResult{}, err
		}
		offline.warnings = append(offline.warnings, catalog.Warnings()...)
	}
	if s.remote != nil {
		offline.registries = []registry{s.remote}
		if len(opened.Catalogs) > 0 {
			offline.registries = append(offline.registries, opened.Catalogs[0].Join(opened.Catalogs[1:]...))
		}
	} else {
		// The ISO's archives are indexed only for as long as a name's lookup waits for one.
		catalog := indexer.Catalog(s.iso).Join(opened.Catalogs...)
		offline.registries = []registry{catalog}
		if options.OnIndexing != nil {
			defer options.OnIndexing(catalog.Progress)()
		}
	}
	return s.checkWorkloads(ctx, request.Workloads, from, offline)
}

func (s *source) checkWorkloads(ctx context.Context, found []workloads.Workload, from string, offline site) (WorkloadsResult, error) {
	result := WorkloadsResult{Missing: []preload.WorkloadImage{}, LookedAt: map[string]int{}}
	var running []string
	if from != "" {
		names, listed, err := s.namesIfListed(ctx, from)
		if err != nil {
			return WorkloadsResult{}, fmt.Errorf("reading the image list of %s: %w", from, err)
		}
		running, result.FromNotListed = names, !listed
	}
	served, err := s.remoteWarnings(ctx)
	if err != nil {
		return WorkloadsResult{}, err
	}
	result.Warnings = slices.Concat(served, offline.warnings)
	if offline.architecture == "" {
		result.Warnings = append(result.Warnings, "the release does not state its architecture, so the images' architectures were not checked")
	}

	before, after := workloads.UsersByImage(found), workloads.UsersAfterUpgrade(found, running)
	result.WorkloadImages = new(len(before))
	for _, name := range slices.Sorted(maps.Keys(before)) {
		refusal, err := offline.refusal(ctx, name)
		switch {
		case err != nil:
			return WorkloadsResult{}, fmt.Errorf("looking for %s: %w", name, err)
		case refusal == nil:
		case len(after[name]) == 0:
			result.Replaced = append(result.Replaced, name)
		default:
			result.Missing = append(result.Missing, preload.WorkloadImage{Name: name, UsedBy: after[name], Reason: refusal.Reason})
		}
	}
	for _, workload := range found {
		if workload.Problem != "" {
			result.NotUnderstood = append(result.NotUnderstood, UnclearObject{workload.String(), workload.Problem})
		} else {
			result.LookedAt[workload.Kind]++
		}
	}
	return result, nil
}

// remoteWarnings returns a repo's warnings, which are complete only once it has been indexed.
// It fails for a repo that has lost a file, since that still answers manifests from its cache.
func (s *source) remoteWarnings(ctx context.Context) ([]string, error) {
	if s.remote == nil {
		return nil, nil
	}
	if _, err := s.remote.Images(ctx); err != nil {
		return nil, err
	}
	status, err := s.remote.Status(ctx)
	if len(status.Unreadable) > 0 {
		return nil, fmt.Errorf("%s cannot read all that it serves, so pulls may fail: %s", s.name, strings.Join(status.Unreadable, "; "))
	}
	return status.Warnings, err
}

// refusal is nil for an image that can be pulled.
func (s site) refusal(ctx context.Context, name string) (*repo.UnpullableError, error) {
	for _, registry := range s.registries {
		err := registry.CheckPull(ctx, name, s.architecture)
		refusal, refused := errors.AsType[*repo.UnpullableError](err)
		if !refused {
			return nil, err
		}
		// A registry that has the name hides the later ones, even if its image is of no use.
		if refusal.Reason != "" {
			return refusal, nil
		}
	}
	if strings.Contains(name, "@") {
		return &repo.UnpullableError{Reason: "nothing has that digest; an archive in Docker's format cannot hold a registry's digest, " +
			"but an OCI layout can, as `isotool pull DIR IMAGE` or `crane pull --format oci --annotate-ref IMAGE DIR` writes it"}, nil
	}
	return &repo.UnpullableError{}, nil
}
