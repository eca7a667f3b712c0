//go:build cluster

// Package clustertest upgrades real Kubernetes clusters, on the rig and with the stand-ins.
// Each top-level test has one cluster. Its subtests share it, and each also runs alone with -run.
package clustertest

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
)

const projectRoot = "../.."

// dist holds what `make image chart` builds, and the payload stand-in.
var dist string

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	var err error
	if dist, err = os.MkdirTemp("", "clustertest"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dist)
	m.Run()
}

var buildOnce = sync.OnceValue(func() error {
	if _, err := testkit.Build(dist, "internal/testkit/standin/payload", "-tags", "cluster"); err != nil {
		return err
	}
	// Without -trimpath the build reuses the packages that the other suites compiled.
	_, err := rig.Output(exec.Command("make", "-C", projectRoot, "image", "chart", "DIST="+dist, "ARCHES="+runtime.GOARCH, "BUILD_FLAGS="))
	return err
})

func programsDir() string { return filepath.Join(dist, "build", "linux-"+runtime.GOARCH) }

func imageArchive() string { return filepath.Join(dist, "upgrade-repo-image-"+runtime.GOARCH+".tar") }

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}
