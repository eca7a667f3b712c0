package stage

import (
	"context"
	"encoding/pem"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// Both mirrors serve the sample ISO of v1.8.0. guardedMirror has TLS and a password.
var plainMirror, guardedMirror Mirror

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
	for mirror, htpasswd := range map[*Mirror]string{&plainMirror: "", &guardedMirror: write("htpasswd", fmt.Appendf(nil, "stager:%s\n", hash))} {
		handler := must(server.New(server.Config{
			Releases:        must(server.OpenReleases(context.Background(), []string{repotest.SampleISO()}, server.OpenOptions{})),
			OfferExecutable: true, HtpasswdFile: htpasswd, CacheDir: must(os.MkdirTemp(dir, "cache")),
		}))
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
