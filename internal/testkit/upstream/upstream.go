//go:build upstream && integration

// Package upstream starts Harvester's and Rancher's own code, as the module in /upstream builds it.
package upstream

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
)

// Start runs a verb of the program until the test ends.
func Start(t *testing.T, args ...string) *harness.Process {
	t.Helper()
	program := filepath.Join(testkit.Tools(), "bin", "upstream")
	require.FileExists(t, program, "`make test-upstream` builds it")
	return harness.Start(t, exec.Command(program, args...))
}

// Controllers starts Harvester's node-down and upgrade controllers and Rancher's machine-drain controller.
func Controllers(t *testing.T, kubeconfig string) *harness.Process {
	t.Helper()
	process := Start(t, "controllers", kubeconfig)
	process.Await(t, "its caches were full", func() bool { return strings.Contains(process.Output(), "The controllers are ready.") })
	return process
}

const webhookConfiguration = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: harvester-validator}
webhooks:
  - name: validator.harvesterhci.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    clientConfig: {url: "https://%s", caBundle: %s}
    rules:
      - {apiGroups: [harvesterhci.io], apiVersions: [v1beta1], resources: [upgrades], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [harvesterhci.io], apiVersions: [v1beta1], resources: [addons], operations: [DELETE], scope: Namespaced}
    # The Upgrades and Addons with which tests furnish a cluster must come and go freely.
    matchConditions:
      - name: not-a-fixture
        expression: 'request.namespace == "harvester-system" && !(request.name in ["old", "new"])'
`

// Refusal is in the API server's error when Harvester's validator has refused a request.
const Refusal = `admission webhook "validator.harvesterhci.io" denied the request`

// Webhook makes the API server ask Harvester's validators until the test ends. It returns the
// loopback address at which they expect to find the API servers' certificate.
func Webhook(t *testing.T, api client.Client, kubeconfig string) (certificateAddress string) {
	t.Helper()
	dir, address, ip := t.TempDir(), testkit.FreeAddress(t), fmt.Sprintf("127.65.%d.%d", rand.N(256), 1+rand.N(254))
	chain, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tls.crt"), chain, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
	Start(t, "webhook", kubeconfig, address, dir, ip)

	configuration, err := standin.Parse(fmt.Sprintf(webhookConfiguration, address, base64.StdEncoding.EncodeToString(chain)))
	require.NoError(t, err)
	// The API server takes a moment to learn of a webhook, and to forget it.
	awaitAsked := func(asked bool) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			err := api.Create(context.Background(), Upgrade("probe", "no-such-version"), client.DryRunAll)
			assert.Equal(t, asked, err != nil && strings.Contains(err.Error(), Refusal), err)
		}, harness.Patience, 50*time.Millisecond)
	}
	require.NoError(t, api.Create(t.Context(), configuration[0]))
	t.Cleanup(func() {
		require.NoError(t, api.Delete(context.Background(), configuration[0]))
		awaitAsked(false)
	})
	awaitAsked(true)
	return net.JoinHostPort(ip, "6443")
}

// Upgrade returns the object that Harvester's Upgrade button creates.
func Upgrade(name, version string) *unstructured.Unstructured {
	upgrade := standin.Object("harvesterhci.io/v1beta1", "Upgrade", standin.HarvesterNamespace, name)
	upgrade.Object["spec"] = map[string]any{"version": version, "logEnabled": false}
	return upgrade
}
