package stage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// releasesPath begins the path under which a mirror serves one release and no other.
	releasesPath = "/releases/"
	// probeTimeout bounds a request that only serves to explain a failure.
	probeTimeout = 15 * time.Second
)

// readRelease reads the mirror's release, and from then on addresses it by its own path.
func (r *run) readRelease(ctx context.Context) (err error) {
	if err = r.mirror.WaitReady(ctx); err != nil {
		return r.explainUnknownRelease(ctx, err)
	}
	if r.release, err = r.mirror.Release(ctx); err != nil {
		return err
	}
	r.report.Release = r.release.Version()
	status, err := r.mirror.Status(ctx)
	if err != nil {
		return err
	}
	r.needsPassword = status.NeedsPassword
	i := nodejob.FindRelease(status, r.release)
	if i < 0 {
		return fmt.Errorf("the mirror stopped serving %s; serve it again, then run this again", r.report.Release)
	}
	given, served := r.mirror.URL(), status.Releases[i]
	if strings.HasSuffix(given, served.Prefix) {
		return nil
	}
	if others := slices.Delete(status.Releases, i, i+1); len(others) > 0 {
		r.warn("the mirror has several releases, and this takes the newest, %s; for another, use %s", r.report.Release, releaseURLs(given, others))
	}
	return r.useMirror(r.runner.Mirror.At(served))
}

// explainUnknownRelease lists the mirror's releases if the URL names one that it lacks.
func (r *run) explainUnknownRelease(ctx context.Context, cause error) error {
	root, name, named := strings.Cut(r.mirror.URL(), releasesPath)
	if !named || !isNotFound(cause) {
		return cause
	}
	whole, err := repo.NewClient(root, r.http)
	if err != nil {
		return cause
	}
	status, err := whole.Status(ctx)
	if err != nil {
		return cause
	}
	return fmt.Errorf("the mirror has no release %s; use one of %s", name, releaseURLs(root, status.Releases))
}

func isNotFound(err error) bool {
	answer, refused := errors.AsType[*repo.StatusError](err)
	return refused && answer.Code == http.StatusNotFound
}

func releaseURLs(root string, releases []api.ServedRelease) string {
	var urls []string
	for _, release := range releases {
		urls = append(urls, root+release.Prefix)
	}
	return namelist.Join(urls)
}

// explainLostMirror adds to the error of a run whose mirror is gone. The nodes can tell only of a
// refused connection or a missing file.
func (r *run) explainLostMirror(ctx context.Context, failure error) error {
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if _, err := r.mirror.Release(probe); err == nil || ctx.Err() != nil {
		return failure
	}
	return fmt.Errorf("the mirror stopped serving %s, so serve it again and run this again: %w", r.report.Release, failure)
}
