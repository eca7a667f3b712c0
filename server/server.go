// Package server answers HTTP for Harvester releases: their files as the upgrade scripts
// expect them, their images as a read-only OCI registry, and a JSON API.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/activity"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/charts"
)

// DefaultIndexWait is how long a request waits for an archive's index. It stays under the
// 30 s that containerd waits for response headers.
const DefaultIndexWait = 20 * time.Second

// DefaultStallAfter is how long a transfer may stand still before it is shown as stalled.
const DefaultStallAfter = 30 * time.Second

// There is no write timeout: a node may read one archive slowly for many minutes.
const (
	requestTimeout = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Release is a release to serve. Its source stays the caller's to close.
type Release struct {
	*repo.Release
	// SHA512, if set, is the ISO's sum in hex. Nothing of the release is served until it matches.
	SHA512 string
}

// Config configures a Server. Only Releases is required.
type Config struct {
	Releases []Release
	// Extras are image archives, OCI layouts, Helm charts, or directories of those.
	Extras []string
	// CacheDir defaults to repo.DefaultCacheDir.
	CacheDir string
	// LazyIndex puts indexing off until a request needs it.
	LazyIndex bool
	// OriginalLayers makes tags resolve to the layers as the archives hold them, not to zstd.
	OriginalLayers bool
	// IndexWait defaults to DefaultIndexWait.
	IndexWait time.Duration
	// StallAfter defaults to DefaultStallAfter.
	StallAfter time.Duration
	// ExternalURL is the address by which clients know the server, if a proxy stands between.
	ExternalURL *url.URL
	// HtpasswdFile turns on basic authentication. CertFile and KeyFile turn on TLS in Serve.
	// All three are read again when they change.
	HtpasswdFile      string
	CertFile, KeyFile string
	// Version is the program's own, for the status.
	Version string
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

// Server is an http.Handler for some releases.
type Server struct {
	config  Config
	log     *slog.Logger
	indexer *repo.Indexer
	// sites has one entry for each release, newest first. root is the newest release again,
	// but with the images of all in its registry.
	sites    []*site
	root     *site
	charts   *charts.Repository
	misses   missRecord
	activity *activity.Record
	metrics  *metrics
	tls      *tls.Config
	handler  http.Handler

	// ctx bounds the work in the background. A checksum mismatch cancels it.
	ctx        context.Context
	stop       context.CancelCauseFunc
	background sync.WaitGroup
}

// New returns a Server that has begun to index and to check checksums. Close ends that.
func New(config Config) (*Server, error) {
	if len(config.Releases) == 0 {
		return nil, errors.New("there is no release to serve")
	}
	config.IndexWait = cmp.Or(config.IndexWait, DefaultIndexWait)
	s := &Server{config: config, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler))}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.indexer = repo.NewIndexer(config.CacheDir, s.log)
	if err := s.setUp(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	for _, site := range s.sites {
		if site.checksum.expected != "" {
			s.startHashing(site)
		}
	}
	if !config.LazyIndex {
		s.root.registry.Start()
	}
	return s, nil
}

func (s *Server) setUp() (err error) {
	if err := s.addSites(); err != nil {
		return err
	}
	if s.config.CertFile != "" || s.config.KeyFile != "" {
		if s.tls, err = newTLSConfig(s.config.CertFile, s.config.KeyFile, s.log); err != nil {
			return err
		}
	}
	s.activity = activity.NewRecord(cmp.Or(s.config.StallAfter, DefaultStallAfter))
	s.background.Go(func() { s.activity.Watch(s.ctx) })
	s.metrics = newMetrics(s)
	s.handler, err = s.routes()
	return err
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(w, r) }

// Catalog holds every image that the registry serves.
func (s *Server) Catalog() *repo.Catalog { return s.root.registry }

// CacheDir is where the indexes are kept.
func (s *Server) CacheDir() string { return s.indexer.CacheDir() }

// Serve answers on listener until ctx ends, and then lets running transfers finish. It
// also ends, with an *isotool.MismatchError, when an ISO does not have its expected sum.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           s,
		ConnContext:       withConnection,
		ReadHeaderTimeout: requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	if s.tls != nil {
		// HTTP/1.1 only: a few large parallel downloads gain nothing from one shared connection.
		listener = tls.NewListener(listener, s.tls)
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-s.ctx.Done():
		return errors.Join(context.Cause(s.ctx), server.Close())
	case <-ctx.Done():
		s.log.Info("stopping once running transfers have finished")
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

// Close ends the work in the background.
func (s *Server) Close() error {
	s.stop(http.ErrServerClosed)
	s.background.Wait()
	return s.indexer.Close()
}
