package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// serveAlive does not look at the source: that is reopened in place, and a restart would
// only cut the transfers that still work.
func serveAlive(_ *site, w http.ResponseWriter, r *http.Request) { answerProbe(w, r, nil) }

func serveFilesReady(site *site, w http.ResponseWriter, r *http.Request) {
	answerProbe(w, r, site.filesReady(r.Context()))
}

func serveRegistryReady(site *site, w http.ResponseWriter, r *http.Request) {
	var sources errgroup.Group // side by side, since each may take half of a probe's second
	for _, gate := range site.gates {
		sources.Go(func() error { return gate.filesReady(r.Context()) })
	}
	answerProbe(w, r, errors.Join(sources.Wait(), allIndexed(site.registry.Status())))
}

func answerProbe(w http.ResponseWriter, r *http.Request, fault error) {
	w.Header().Set("Cache-Control", "no-store")
	if fault != nil {
		refuse(w, r, http.StatusServiceUnavailable, fault.Error())
		return
	}
	_, _ = io.WriteString(w, "ok\n") // a client that has gone needs no answer
}

func (s *site) filesReady(ctx context.Context) error {
	if err := s.checksum.enforce(); err != nil {
		return err
	}
	return s.release.Source().Check(ctx)
}

func allIndexed(archives []api.ArchiveStatus) error {
	var faults []error
	for _, archive := range archives {
		switch archive.State {
		case api.IndexReady:
		case api.IndexFailed:
			faults = append(faults, errors.New(archive.Error))
		default:
			faults = append(faults, fmt.Errorf("%s is not indexed yet", archive.Path))
		}
	}
	return errors.Join(faults...)
}
