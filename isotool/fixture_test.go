package isotool

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
)

const (
	largeFile = "plain/large"
	smallFile = "plain/MixedCase.Name.txt"
	patience  = 30 * time.Second
)

var quickRetries = httpio.Limits{Tries: 3, FirstPause: time.Millisecond}

func gunzip(t testing.TB, name string) []byte {
	t.Helper()
	packed, err := os.ReadFile(filepath.Join("testdata", name+".gz"))
	require.NoError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	data, err := io.ReadAll(reader)
	require.NoError(t, err)
	return data
}

// masteredTree returns what testdata/remake.sh gave to xorriso.
func masteredTree(t testing.TB) fstest.MapFS {
	t.Helper()
	tree := fstest.MapFS{}
	for archive := tar.NewReader(bytes.NewReader(gunzip(t, "tree.tar"))); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return tree
		}
		require.NoError(t, err)
		data, err := io.ReadAll(archive)
		require.NoError(t, err)
		tree[path.Clean(header.Name)] = &fstest.MapFile{Data: append(data, header.Linkname...), Mode: header.FileInfo().Mode(), ModTime: header.ModTime}
	}
}

func writeTemp(t testing.TB, data []byte) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "harvester.iso")
	require.NoError(t, os.WriteFile(name, data, 0o644))
	// An old time makes every later write show, however coarse the clock.
	require.NoError(t, os.Chtimes(name, time.Time{}, time.Unix(1_700_000_000, 0)))
	return name
}

func open(t testing.TB, location string) *Source {
	t.Helper()
	return openWith(t, location, Options{retry: quickRetries})
}

func openWith(t testing.TB, location string, opts Options) *Source {
	t.Helper()
	source, err := Open(t.Context(), location, opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, source.Close()) })
	return source
}

func openFile(t testing.TB, source *Source, name string) File {
	t.Helper()
	file, err := source.OpenFile(t.Context(), name)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func sumOf(data []byte) string {
	sum := sha512.Sum512(data)
	return hex.EncodeToString(sum[:])
}

func requireContent(t testing.TB, want []byte, fsys fs.FS, name string) {
	t.Helper()
	got, err := fs.ReadFile(fsys, name)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "%s has the wrong content", name)
}

// requireFault checks that err can be mistaken for neither a missing file nor the end of one.
func requireFault(t testing.TB, err error) {
	t.Helper()
	require.ErrorIs(t, err, ErrRead)
	require.NotErrorIs(t, err, fs.ErrNotExist)
	require.NotErrorIs(t, err, io.EOF)
	require.NotContains(t, err.Error(), "\n")
}

// Check may answer from its last verdict while a probe is slow, so tests wait for the next.
func requireHealth(t *testing.T, source *Source, want error) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.ErrorIs(c, source.Check(t.Context()), want) }, patience, time.Millisecond)
}

// origin is a web server for one file, whose content and behaviour a test can change.
type origin struct {
	url            string
	file           atomic.Pointer[originFile]
	behaviour      atomic.Pointer[behaviour]
	requests, sent atomic.Int64
}

type originFile struct {
	data []byte
	etag string
}

// behaviour wraps the well-behaved handler.
type behaviour func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)

func newOrigin(t testing.TB, data []byte) *origin {
	t.Helper()
	o := &origin{}
	o.publish(data, `"one"`)
	o.behave(normally)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.requests.Add(1)
		(*o.behaviour.Load())(writerHook{w, func(p []byte) []byte { o.sent.Add(int64(len(p))); return p }, nil}, r, o.serve)
	}))
	t.Cleanup(server.Close)
	o.url = server.URL + "/harvester.iso"
	return o
}

func (o *origin) publish(data []byte, etag string) { o.file.Store(&originFile{data, etag}) }
func (o *origin) behave(m behaviour)               { o.behaviour.Store(&m) }

func (o *origin) serve(w http.ResponseWriter, r *http.Request) {
	file := o.file.Load()
	if strings.Contains(file.etag, `"`) {
		w.Header().Set("ETag", file.etag)
	}
	modified, _ := http.ParseTime(file.etag)
	http.ServeContent(w, r, "", modified, bytes.NewReader(file.data))
}

func normally(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) { serve(w, r) }

func answering(status int) behaviour {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) { w.WriteHeader(status) }
}

func ignoringRange(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	r.Header.Del("Range")
	serve(w, r)
}

// cuttingAfter drops each connection after n bytes of body.
func cuttingAfter(n int) behaviour {
	return stoppingAfter(n, func(*http.Request) {})
}

// stallingAfter goes silent after n bytes of body, until the client leaves.
func stallingAfter(n int) behaviour {
	return stoppingAfter(n, func(r *http.Request) { <-r.Context().Done() })
}

func stoppingAfter(n int, wait func(*http.Request)) behaviour {
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		left := n
		serve(writerHook{w, func(p []byte) []byte {
			p = p[:min(len(p), left)]
			left -= len(p)
			return p
		}, func() {
			_ = http.NewResponseController(w).Flush()
			wait(r)
			panic(http.ErrAbortHandler)
		}}, r)
	}
}

// inTurn uses each behaviour for one request, and the last from then on.
func inTurn(all ...behaviour) behaviour {
	var turn atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		all[min(int(turn.Add(1)), len(all))-1](w, r, serve)
	}
}

// writerHook passes each write through filter, and calls cut when that has shortened one.
type writerHook struct {
	http.ResponseWriter
	filter func([]byte) []byte
	cut    func()
}

func (h writerHook) Unwrap() http.ResponseWriter { return h.ResponseWriter }

func (h writerHook) Write(p []byte) (int, error) {
	kept := h.filter(p)
	n, err := h.ResponseWriter.Write(kept)
	if len(kept) < len(p) {
		h.cut()
	}
	return n, err
}
