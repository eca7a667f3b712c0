package planrepo

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const requestTimeout = 10 * time.Second

// httpClient uses no proxy, because the repo is in the cluster. It keeps no connection,
// because the repo's pods move while the nodes drain.
var httpClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// API asks the repo about its release. While the repo is unreachable or not ready, its
// methods return a planstate.Waiting, because a new Service takes a moment to route.
type API struct{ URL string }

// Release is what the controller needs to know about the ISO.
type Release struct {
	File metadata.Release
	// ArchiveBytes is the total size of the image archives.
	ArchiveBytes int64
}

// Release describes the ISO. It fails the plan if the release file lacks a version that the
// upgrade depends on.
func (a API) Release(ctx context.Context) (Release, error) {
	var answer struct {
		// File holds the release file's keys. JSON is valid YAML, so it parses as that file.
		File     json.RawMessage `json:"release"`
		Archives []api.Archive   `json:"archives"`
	}
	if err := a.get(ctx, "release", nil, &answer); err != nil {
		return Release{}, err
	}
	const advice = "use an ISO of a Harvester release"
	file, err := metadata.ParseRelease(answer.File)
	switch {
	case err != nil:
		return Release{}, upgradeplan.ISOUnreadable.Errorf("the ISO's %s: %v", metadata.ReleasePath, err)
	case file.OS() == "":
		return Release{}, upgradeplan.ISOUnreadable.Errorf(`the ISO's %s has no "os"; %s`, metadata.ReleasePath, advice)
	case file.Kubernetes() == "":
		return Release{}, upgradeplan.ISOUnreadable.Errorf(`the ISO's %s has no "kubernetes"; %s`, metadata.ReleasePath, advice)
	}
	release := Release{File: file}
	for _, archive := range answer.Archives {
		release.ArchiveBytes += archive.Size
	}
	return release, nil
}

// Eligibility asks whether nodes of an architecture may upgrade from a version.
func (a API) Eligibility(ctx context.Context, from, arch string) (api.Eligibility, error) {
	var verdict api.Eligibility
	err := a.get(ctx, "eligibility", url.Values{"from": {from}, "arch": {arch}}, &verdict)
	return verdict, err
}

// NoCleanupListError is the repo's explanation of why it has no cleanup list for a version.
type NoCleanupListError struct{ Message string }

func (e *NoCleanupListError) Error() string { return e.Message }

// CleanupList returns the images to remove after an upgrade from a version.
func (a API) CleanupList(ctx context.Context, from string) (api.Cleanup, error) {
	var list api.Cleanup
	err := a.get(ctx, "cleanup", url.Values{"from": {from}}, &list)
	if refusal, ok := errors.AsType[*repo.StatusError](err); ok && (refusal.Code == http.StatusNotFound || refusal.Code == http.StatusConflict) {
		return list, &NoCleanupListError{Message: refusal.Message}
	}
	return list, err
}

func (a API) get(ctx context.Context, route string, query url.Values, answer any) error {
	repoClient, err := repo.NewClient(a.URL, httpClient)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = repoClient.Get(ctx, route+"?"+query.Encode(), answer)
	if refusal, refused := errors.AsType[*repo.StatusError](err); err == nil || refused && refusal.Code != http.StatusServiceUnavailable {
		return err
	}
	return planstate.WaitFor("the repo to answer: %v", err)
}
