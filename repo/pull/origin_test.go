package pull_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/pull"
)

// origin is go-containerregistry's registry, behind a front that a test can give a habit.
type origin struct {
	*ocilayout.Layout
	t         *testing.T
	host, dir string

	mu       sync.Mutex
	requests []string
	// front reports whether it has answered the request itself.
	front func(http.ResponseWriter, *http.Request) bool
}

func newOrigin(t *testing.T, options ...registry.Option) *origin {
	o := &origin{Layout: ocilayout.New(t), t: t, dir: filepath.Join(t.TempDir(), "site")}
	inner := registry.New(append(options, registry.Logger(log.New(io.Discard, "", 0)))...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		front := o.front
		o.requests = append(o.requests, r.Method+" "+r.URL.Path+" "+r.Header.Get("Range"))
		o.mu.Unlock()
		if front != nil && front(w, r) {
			return
		}
		// That registry refuses a range without an end.
		if blob, stored := o.Blobs[digest.Digest(filepath.Base(r.URL.Path))]; stored && r.Header.Get("Range") != "" {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(string(blob)))
			return
		}
		inner.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	o.host = strings.TrimPrefix(server.URL, "http://")
	return o
}

// behave sets the front, and forgets the requests so far.
func (o *origin) behave(front func(http.ResponseWriter, *http.Request) bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.front, o.requests = front, nil
}

// downloads returns the Range header of each GET of a blob.
func (o *origin) downloads(blob digest.Digest) (ranges []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, request := range o.requests {
		if _, asked, found := strings.Cut(request, "/blobs/"+blob.String()+" "); found && strings.HasPrefix(request, "GET") {
			ranges = append(ranges, asked)
		}
	}
	return ranges
}

func quickly(opts pull.Options) pull.Options {
	opts.Retries = httpio.Limits{Tries: 3, FirstPause: time.Millisecond}
	if opts.Keychain == nil {
		opts.Keychain = authn.NewMultiKeychain()
	}
	return opts
}

// pull takes names without the host.
func (o *origin) pull(opts pull.Options, names ...string) pull.Result {
	o.t.Helper()
	for i := range names {
		names[i] = o.host + "/" + names[i]
	}
	result, err := pull.Run(o.t.Context(), o.dir, names, quickly(opts))
	require.NoError(o.t, err)
	return result
}

// served opens the layout as a server does, and checks every file against its name.
func (o *origin) served() *repo.Catalog {
	o.t.Helper()
	files, err := filepath.Glob(filepath.Join(o.dir, "blobs", "sha256", "*"))
	require.NoError(o.t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(o.t, err)
		require.Equal(o.t, filepath.Base(file), digest.FromBytes(data).Encoded())
	}
	indexer := repo.NewIndexer(o.t.TempDir(), nil)
	o.t.Cleanup(func() { require.NoError(o.t, indexer.Close()) })
	catalog, err := indexer.ExtraCatalog(o.dir, "amd64")
	require.NoError(o.t, err)
	require.NoError(o.t, catalog.Wait(o.t.Context()))
	require.Empty(o.t, catalog.Images().Unavailable)
	return catalog
}

func (o *origin) path(blob digest.Digest) string {
	return filepath.Join(o.dir, "blobs", "sha256", blob.Encoded())
}
