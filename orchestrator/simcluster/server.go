//go:build integration || bench

// Package simcluster runs a real Kubernetes API server for tests, with stand-ins for the
// kubelets, the Job and Deployment controllers, Harvester's importer and Rancher's
// planner. The repo and the checksum Job are the real isotool, run with the arguments of
// their pods. Everything listens on loopback.
//
// Deprecated: This package exists for this module's own tests, and gains no new features.
// Other modules should use controller-runtime's envtest.
package simcluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/apiserver"
)

var (
	// shared is the API server that all tests of a package use, one after another.
	shared apiserver.Server
	// programsDir holds the built isotool.
	programsDir string
)

var startShared = sync.OnceValue(func() (err error) {
	if programsDir, err = os.MkdirTemp("", "simcluster"); err != nil {
		return err
	}
	if _, err := testkit.Build(programsDir, "cmd/isotool"); err != nil {
		return err
	}
	return shared.Start()
})

// Main runs a package's tests and then stops the API server, if any of them started it.
func Main(m *testing.M) int {
	log.SetLogger(logr.Discard())
	code := m.Run()
	if err := errors.Join(shared.Stop(), os.RemoveAll(programsDir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	return code
}

// Isotool returns the path of the real program, which the first call of New builds.
func Isotool() string { return filepath.Join(programsDir, "isotool") }

// Path returns the absolute path of a file in the checkout.
func Path(name string) string { return testkit.Path(name) }

// UpstreamCRDs returns the folder of upstream's CRDs, or "" if UPGRADE_REPO_SHARED is not set.
func UpstreamCRDs() string { return testkit.UpstreamData("crds") }

// FreeAddress returns a loopback address on which nothing listens.
func FreeAddress(t *testing.T) string { return testkit.FreeAddress(t) }
