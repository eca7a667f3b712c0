// Package server answers HTTP for Harvester releases: their files as the upgrade scripts
// expect them, their images as a read-only OCI registry, a JSON API and a web page.
//
// This package holds the configuration and the route table. The handlers are in the packages
// under internal, and none of them knows the Server.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	repoapi "github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/activity"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/auth"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/content"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/programs"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/registry"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/reqinfo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/telemetry"
)

// There is no write timeout, because a node may read one archive slowly for many minutes.
const (
	headerTimeout  = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Server is an http.Handler for one or more releases.
type Server struct {
	config   Config
	log      *slog.Logger
	indexer  *repo.Indexer
	content  *content.Content
	routing  atomic.Pointer[routing]
	programs programs.Offer
	misses   registry.Misses
	activity *activity.Record
	observer *telemetry.Observer
	tls      *tls.Config
	handler  http.Handler

	// ctx is the context of the background tasks. Close cancels it, and so does a checksum mismatch.
	ctx        context.Context
	stop       context.CancelCauseFunc
	background sync.WaitGroup
}

// New returns a Server that has begun to index and to verify checksums in the background.
// The caller must Close it.
func New(config Config) (*Server, error) { return NewContext(context.Background(), config) }

// NewContext is New with a context, which bounds only the opening of Config.Sources.
func NewContext(ctx context.Context, config Config) (*Server, error) {
	if len(config.Releases) == 0 && len(config.Sources) == 0 {
		return nil, errors.New("there is no release to serve")
	}
	config.IndexWait = cmp.Or(config.IndexWait, DefaultIndexWait)
	config.StallAfter = cmp.Or(config.StallAfter, DefaultStallAfter)
	s := &Server{config: config, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler))}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.indexer = repo.NewIndexer(config.CacheDir, s.log)
	if err := s.setUp(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if !config.LazyIndex {
		s.Catalog().Start()
	}
	s.background.Go(func() { s.activity.Watch(s.ctx) })
	s.background.Go(func() { s.content.Follow(s.ctx) })
	return s, nil
}

func (s *Server) setUp(ctx context.Context) (err error) {
	if err := s.setUpPrograms(); err != nil {
		return err
	}
	if s.config.CertFile != "" || s.config.KeyFile != "" {
		if s.tls, err = auth.LoadTLSConfig(s.config.CertFile, s.config.KeyFile, s.log); err != nil {
			return err
		}
	}
	s.activity = activity.NewRecord(s.config.StallAfter)
	s.observer = telemetry.NewObserver(telemetry.State{
		ServerVersion: s.config.Version, Indexer: s.indexer, Transfers: s.activity,
		Content: func() *content.Snapshot { return s.routing.Load().Snapshot },
	}, s.log)
	if s.handler, err = s.newHandler(); err != nil {
		return err
	}
	return s.setUpContent(ctx)
}

func (s *Server) setUpPrograms() error {
	for _, path := range s.config.Programs {
		if err := s.programs.AddFile(path, s.log); err != nil {
			return err
		}
	}
	if s.config.OfferExecutable {
		s.programs.AddRunning(s.config.Version, s.log)
	}
	return nil
}

func (s *Server) setUpContent(ctx context.Context) (err error) {
	if err := s.config.SourceOptions.checkIfMatch(s.config.Sources); err != nil {
		return err
	}
	config := content.Config{
		Sources: s.config.Sources, Open: s.config.SourceOptions.opener(), Extras: s.config.Extras,
		PollInterval: s.config.PollInterval, LazyIndex: s.config.LazyIndex,
		Indexer: s.indexer, OnChange: s.switchTo, OnMismatch: s.stop, Log: s.log,
	}
	for _, release := range s.config.Releases {
		config.Releases = append(config.Releases, content.Release(release))
	}
	s.content, err = content.Open(ctx, config)
	return err
}

// Reload makes a Server that has a Config.PollInterval look for changes at once, and returns without
// waiting. It also takes up an ISO of Config.Sources that has been replaced, and tries again each
// file that could not be served.
func (s *Server) Reload() { s.content.Reload() }

func (s *Server) endpoints() endpoint.Set { return s.routing.Load().Endpoints }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(w, r) }

// Serve answers on listener until ctx ends, and then lets running transfers finish. It
// also ends, with an *isotool.MismatchError, when an ISO that was there at the start does not
// have its expected sum, unless that is one of several in a folder that is polled.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           s,
		ConnContext:       reqinfo.WithConn,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	listener = s.activity.Listen(listener)
	if s.tls != nil {
		// This offers only HTTP/1.1. A few large parallel downloads gain nothing from sharing one connection.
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
		defer s.activity.AwaitQueued(s.ctx)
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

// Close stops indexing and hashing, waits until they have stopped, and closes Config.Sources.
func (s *Server) Close() error {
	s.stop(http.ErrServerClosed)
	s.background.Wait()
	s.programs.Close()
	err := s.indexer.Close()
	if s.content != nil {
		err = errors.Join(err, s.content.Close())
	}
	return err
}

// Releases lists what is served, newest first. The first is also served at the root.
func (s *Server) Releases() []repoapi.ServedRelease { return s.endpoints().Describe() }

// OffersProgram reports whether nodes of an architecture can download isotool, as staging needs.
func (s *Server) OffersProgram(architecture string) bool { return s.programs.Has(architecture) }

// Catalog holds every image that the registry serves at this moment.
func (s *Server) Catalog() *repo.Catalog { return s.endpoints().Root.RegistryCatalog }

// CacheDir is where the indexes are kept.
func (s *Server) CacheDir() string { return s.indexer.CacheDir() }

// HashProgress returns how many bytes have been hashed and how many there are in all, over the
// ISOs that have an expected sum.
func (s *Server) HashProgress() (done, total int64) {
	for _, e := range s.endpoints().Prefixed {
		if e.Checksum.Required() {
			status := e.Checksum.Status()
			done, total = done+status.BytesDone, total+status.BytesTotal
		}
	}
	return done, total
}

// AwaitChecksums returns nil once every ISO with an expected sum has matched it.
func (s *Server) AwaitChecksums(ctx context.Context) error {
	for _, e := range s.endpoints().Prefixed {
		if !e.Checksum.Required() {
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-e.Checksum.Done():
		}
	}
	return s.endpoints().Root.MembersVerified()
}
