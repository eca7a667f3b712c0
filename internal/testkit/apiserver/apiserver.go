//go:build integration || bench

// Package apiserver starts a real Kubernetes API server on loopback, with the CRDs that the
// manager uses and the RBAC rules of the chart.
package apiserver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// timeout bounds each step of starting and stopping. It allows for a busy machine.
const timeout = 90 * time.Second

// Server is a running API server.
type Server struct {
	// Admin and AdminConfig have every right.
	Admin       client.Client
	AdminConfig *rest.Config
	// ManagerConfig has only the rights that the chart gives the manager.
	ManagerConfig *rest.Config
	// Installer holds the objects of deploy/install/install.yaml.
	Installer []*unstructured.Unstructured

	env *envtest.Environment
}

// Start starts etcd and the API server. Call Stop afterwards, even if Start fails.
func (s *Server) Start() error {
	crds, err := readCRDs()
	if err != nil {
		return err
	}
	s.env = &envtest.Environment{
		BinaryAssetsDirectory: filepath.Join(testkit.Tools(), "conda", "bin"), UseExistingCluster: new(false),
		CRDInstallOptions:        envtest.CRDInstallOptions{CRDs: crds, MaxTime: timeout},
		ControlPlaneStartTimeout: timeout, ControlPlaneStopTimeout: timeout,
	}
	s.env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	if s.AdminConfig, err = s.env.Start(); err != nil {
		return fmt.Errorf("%w; run `make tools`", err)
	}
	s.AdminConfig.QPS, s.AdminConfig.WarningHandler = -1, rest.NoWarnings{}
	if err := upgradeplan.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	if s.Admin, err = client.New(s.AdminConfig, client.Options{}); err != nil {
		return err
	}
	return s.installRBAC()
}

// AdminKubeconfig is AdminConfig as the content of a kubeconfig file.
func (s *Server) AdminKubeconfig() []byte { return s.env.KubeConfig }

// Stop stops whatever Start has started.
func (s *Server) Stop() error {
	if s.env == nil {
		return nil
	}
	return s.env.Stop()
}

// readCRDs takes each kind from the first of these that has it: our chart, upstream's CRDs,
// and our minimal CRDs, which have no schema.
func readCRDs() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, dir := range []string{testkit.Path("deploy/chart/crds"), testkit.UpstreamData("crds"), testkit.Path("orchestrator/testdata/crds")} {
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

func (s *Server) installRBAC() error {
	installer, err := os.ReadFile(testkit.Path("deploy/install/install.yaml"))
	if err != nil {
		return err
	}
	if s.Installer, err = standin.Parse(string(installer)); err != nil {
		return err
	}
	var manifest strings.Builder
	for _, name := range []string{"harvester-system", "fleet-local", "longhorn-system", "cattle-system"} {
		fmt.Fprintf(&manifest, "---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n", name)
	}
	objects, err := standin.Parse(manifest.String())
	if err != nil {
		return err
	}
	for _, object := range s.Installer {
		if kind := object.GetKind(); strings.Contains(kind, "Role") || kind == "Secret" {
			objects = append(objects, object.DeepCopy())
		}
	}
	for _, object := range objects {
		if err := s.Admin.Create(context.Background(), object); err != nil {
			return err
		}
	}
	s.ManagerConfig = rest.CopyConfig(s.AdminConfig)
	s.ManagerConfig.Impersonate.UserName = "system:serviceaccount:harvester-system:upgrade-manager"
	return nil
}
