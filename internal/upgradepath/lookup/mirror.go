package lookup

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/upgradepath"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// onMirror asks for each release and not for the mirror's own way, so that it works with a mirror
// that has no such route, and uses this program's traps. It neither starts an index nor waits for one.
func onMirror(ctx context.Context, location string, cluster preload.Cluster, options compare.Options) (api.UpgradePath, error) {
	root, err := url.Parse(location)
	if err != nil || strings.EqualFold(path.Ext(root.Path), ".iso") {
		return api.UpgradePath{}, ErrNotSeveral
	}
	root.Path, root.RawPath = strings.TrimSuffix(strings.TrimRight(root.Path, "/"), repo.FilesPrefix), ""
	var httpClient *http.Client
	if options.HTTPClient != nil {
		if httpClient, err = options.HTTPClient(location); err != nil {
			return api.UpgradePath{}, err
		}
	}
	served, err := listReleases(ctx, root, httpClient)
	if err != nil {
		return api.UpgradePath{}, err
	}
	clients, releases := make([]*repo.Client, len(served)), make([]upgradepath.Release, len(served))
	statuses := make([]api.Status, len(served))
	for i, entry := range served {
		if clients[i], err = repo.NewClient(root.JoinPath(entry.Prefix).String(), httpClient); err != nil {
			return api.UpgradePath{}, err
		}
		releases[i].Source = entry.Prefix
		releases[i].Info, err = clients[i].Release(ctx)
		// An older release that still awaits its checksum matters only if the way needs it.
		if refusal, ok := errors.AsType[*repo.StatusError](err); ok && refusal.Code == http.StatusServiceUnavailable && i > 0 {
			releases[i].Info = api.Release{Release: map[string]string{"harvester": entry.Version}, Kind: entry.Kind, Architecture: entry.Architecture}
			releases[i].Fault = errors.New(refusal.Message)
			continue
		} else if err != nil {
			return api.UpgradePath{}, err
		}
		// A mirror describes a release from memory, even after its ISO is lost.
		if statuses[i], err = clients[i].Status(ctx); err != nil {
			return api.UpgradePath{}, err
		} else if lost := statuses[i].Source.Error; lost != "" {
			releases[i].Fault = errors.New(lost)
		}
	}
	return plan(cluster, releases, func(i int) (err error) {
		releases[i].Catalog, err = catalogSoFar(ctx, clients[i], statuses[i])
		return err
	})
}

// listReleases returns ErrNotSeveral unless root is the root of a mirror with several releases.
func listReleases(ctx context.Context, root *url.URL, httpClient *http.Client) ([]api.ServedRelease, error) {
	client, err := repo.NewClient(root.String(), httpClient)
	if err != nil {
		return nil, err
	}
	// A URL that gives no status may be that of an ISO. Opening it as one release reports any fault.
	status, err := client.Status(ctx)
	namesOne := slices.ContainsFunc(status.Releases, func(r api.ServedRelease) bool { return strings.HasSuffix(root.Path, r.Prefix) })
	if err != nil || len(status.Releases) < 2 || namesOne {
		return nil, ErrNotSeveral
	}
	return status.Releases, nil
}

// catalogSoFar returns nil if the mirror has not begun to index, because asking would make it begin.
func catalogSoFar(ctx context.Context, client *repo.Client, status api.Status) (*api.Images, error) {
	if !slices.ContainsFunc(status.Archives, func(a api.ArchiveStatus) bool { return a.State != api.IndexPending }) {
		return nil, nil
	}
	var images api.Images
	if err := client.Get(ctx, "images", &images); err != nil {
		return nil, err
	}
	return &images, nil
}
