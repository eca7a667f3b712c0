package stage

import (
	"context"
	"encoding/pem"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// Both mirrors serve the sample ISO of v1.8.0. guardedMirror has TLS and a password.
var plainMirror, guardedMirror Mirror

// The handlers of mirrors with other contents, for restartableMirror.
var servesV171, servesV180, servesBoth http.Handler

// restartableMirror returns a mirror, and a function that gives it other contents at the same address.
func restartableMirror(t *testing.T, first http.Handler) (Mirror, func(http.Handler)) {
	var current atomic.Pointer[http.Handler]
	current.Store(&first)
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*current.Load()).ServeHTTP(w, r) }))
	web.Config.SetKeepAlivesEnabled(false)
	web.Start()
	t.Cleanup(web.Close)
	return Mirror{URL: web.URL}, func(next http.Handler) { current.Store(&next) }
}

func TestMain(m *testing.M) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		log.Print("skipped: the mirror offers this program to nodes of the sample ISO, which is for linux/amd64")
		return
	}
	dir := must(os.MkdirTemp("", "stage"))
	defer os.RemoveAll(dir)
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		return must(path, os.WriteFile(path, content, 0o600))
	}
	guardedMirror = Mirror{Username: "stager", Password: "s3cret"}
	hash := must(bcrypt.GenerateFromPassword([]byte(guardedMirror.Password), bcrypt.MinCost))
	serve := func(htpasswd string, sources ...string) *server.Server {
		return must(server.New(server.Config{
			Releases:        must(server.OpenReleases(context.Background(), sources, server.OpenOptions{})),
			OfferExecutable: true, HtpasswdFile: htpasswd, CacheDir: must(os.MkdirTemp(dir, "cache")),
		}))
	}
	v171, _ := repotest.Sample()
	oldTree := must(filepath.Join(dir, "v1.7.1"), v171.WriteDir(filepath.Join(dir, "v1.7.1")))
	for handler, sources := range map[*http.Handler][]string{
		&servesV171: {oldTree}, &servesV180: {repotest.SampleISO()}, &servesBoth: {oldTree, repotest.SampleISO()},
	} {
		served := serve("", sources...)
		defer served.Close()
		web := httptest.NewServer(served)
		must(must(nodejob.Mirror{URL: web.URL}.Client()).Images(context.Background()))
		web.Close()
		*handler = served
	}
	for mirror, htpasswd := range map[*Mirror]string{&plainMirror: "", &guardedMirror: write("htpasswd", fmt.Appendf(nil, "stager:%s\n", hash))} {
		handler := serve(htpasswd, repotest.SampleISO())
		defer handler.Close()
		web := httptest.NewUnstartedServer(handler)
		// An idle connection would keep synctest's clock from moving.
		web.Config.SetKeepAlivesEnabled(false)
		if htpasswd == "" {
			web.Start()
		} else {
			web.StartTLS()
			mirror.CAFile = write("ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}))
		}
		defer web.Close()
		mirror.URL = web.URL
		// The index is built in real time, for which a test on synctest's clock would not wait.
		must(must(nodejob.Mirror(*mirror).Client()).Images(context.Background()))
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
