//go:build integration || bench

// Package simcluster runs a real Kubernetes API server for tests, with stand-ins for the
// kubelets, the Job and Deployment controllers, Harvester's importer and Rancher's
// planner. The repo and the checksum Job are the real isotool, run with the arguments of
// their pods. Everything listens on loopback.
package simcluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// server is the API server that all tests of a package share, one after another.
type server struct {
	env   *envtest.Environment
	admin client.Client
	// manager has the rights that the chart gives the manager, and no others.
	manager *rest.Config
	// chart holds the objects of the single-file installer.
	chart []*unstructured.Unstructured
	// programs is the folder of the built isotool.
	programs string
}

var (
	shared      server
	startShared = sync.OnceValue(shared.start)
)

// Main runs a package's tests and then stops the API server, if any of them started it.
func Main(m *testing.M) int {
	log.SetLogger(logr.Discard())
	code := m.Run()
	if shared.env != nil {
		if err := errors.Join(shared.env.Stop(), os.RemoveAll(shared.programs)); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	return code
}

// Isotool is the path of the real program. It is built with the first cluster.
func Isotool() string { return filepath.Join(shared.programs, "isotool") }

// Path locates a file from the root of the project.
func Path(name string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", name)
}

// UpstreamCRDs is the folder of the real schemas, or empty if there is none.
func UpstreamCRDs() string {
	if dir := os.Getenv("UPGRADE_REPO_SHARED"); dir != "" {
		return filepath.Join(dir, "data", "crds")
	}
	return ""
}

func (s *server) start() error {
	crds, err := readCRDs()
	if err != nil {
		return err
	}
	tools := cmp.Or(os.Getenv("UPGRADE_REPO_TOOLS"), "/var/tmp/upgrade-repo/tools")
	s.env = &envtest.Environment{
		BinaryAssetsDirectory: filepath.Join(tools, "conda", "bin"), UseExistingCluster: new(false),
		CRDInstallOptions:        envtest.CRDInstallOptions{CRDs: crds, MaxTime: Patience},
		ControlPlaneStartTimeout: Patience, ControlPlaneStopTimeout: Patience,
	}
	s.env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	config, err := s.env.Start()
	if err != nil {
		return fmt.Errorf("%w; run `make tools`", err)
	}
	if s.programs, err = os.MkdirTemp("", "simcluster"); err != nil {
		return err
	}
	if output, err := exec.Command("go", "build", "-o", Isotool(), Path("cmd/isotool")).CombinedOutput(); err != nil {
		return fmt.Errorf("build isotool: %w: %s", err, output)
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	if err := upgradeplan.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	if s.admin, err = client.New(config, client.Options{}); err != nil {
		return err
	}
	return s.installRBAC(config)
}

// readCRDs takes each kind from the first place that has it: our chart, the real schemas,
// our schemaless stand-ins.
func readCRDs() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, dir := range []string{Path("deploy/chart/crds"), UpstreamCRDs(), Path("orchestrator/testdata/crds")} {
		if dir == "" {
			continue
		}
		options := envtest.CRDInstallOptions{Paths: []string{dir}, ErrorIfPathMissing: true}
		if err := envtest.ReadCRDFiles(&options); err != nil {
			return nil, err
		}
		for _, crd := range options.CRDs {
			if !slices.ContainsFunc(crds, func(have *apiextensionsv1.CustomResourceDefinition) bool { return have.Name == crd.Name }) {
				crds = append(crds, crd)
			}
		}
	}
	return crds, nil
}

func (s *server) installRBAC(admin *rest.Config) error {
	installer, err := os.ReadFile(Path("deploy/install/install.yaml"))
	if err != nil {
		return err
	}
	if s.chart, err = parse(string(installer)); err != nil {
		return err
	}
	var manifest strings.Builder
	for _, name := range []string{"harvester-system", "fleet-local", "longhorn-system", "cattle-system"} {
		fmt.Fprintf(&manifest, "---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n", name)
	}
	objects, err := parse(manifest.String())
	if err != nil {
		return err
	}
	for _, object := range s.chart {
		if kind := object.GetKind(); strings.Contains(kind, "Role") || kind == "Secret" {
			objects = append(objects, object.DeepCopy())
		}
	}
	for _, object := range objects {
		if err := s.admin.Create(context.Background(), object); err != nil {
			return err
		}
	}
	s.manager = rest.CopyConfig(admin)
	s.manager.Impersonate.UserName = "system:serviceaccount:harvester-system:upgrade-manager"
	return nil
}

func parse(manifest string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewBufferString(manifest))
	for {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if object.Object != nil {
			objects = append(objects, object)
		}
	}
}
