//go:build cluster

package clustertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
)

func TestOneNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.installManager(t)
	c.scenario(t, "FromAnUploadedImage", (*cluster).fromAnUploadedImage)
	c.requireNoRequestRefused(t)
	c.scenario(t, "NginxPatch", (*cluster).nginxPatch)
	c.scenario(t, "StandAloneRepo", (*cluster).standAloneRepo)
	c.scenario(t, "RemoveAndInstallWithoutHelm", (*cluster).removeAndInstallWithoutHelm)
}

func (c *cluster) upload(t *testing.T, name string, r *release) {
	t.Helper()
	c.create(t, r.imageManifest(name))
	c.kubectl(t, "-n", namespace, "wait", "virtualmachineimage", name, "--for=condition=Imported", "--timeout="+patience.String())
}

func (c *cluster) fromAnUploadedImage(t *testing.T) {
	next := c.publish(t, c.nextRelease(t))
	c.load(t, c.Nodes, next.toolkit)
	c.upload(t, "uploaded", next)
	before := c.baseline(t) // The baseline includes the user's image, which the plan must not delete.

	c.create(t, planManifest("single", "", "image: uploaded"))
	assert.Equal(t, allPhases, c.awaitPlan(t, "single", inPhase("Succeeded")).phases())
	c.requireUpgraded(t, before, next)
	assert.Equal(t, "0", c.kubectl(t, "-n", namespace, "get", "lease", "upgrade-manager", "-o", "jsonpath={.spec.leaseTransitions}"),
		"after the reboot the manager must resume its own lease, and not wait for it to expire")
	c.requireImagesRun(t, corev1.PullNever)
}

// builtInRepo has the shape that Harvester's controller gives its repo. busybox stands in for
// nginx, and serves a placeholder file in place of the mounted ISO.
const builtInRepo = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: upgrade-repo-hvst
  namespace: harvester-system
  labels: &labels {harvesterhci.io/upgrade: hvst, harvesterhci.io/upgradeComponent: repo}
spec:
  replicas: 1
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: nginx-iso-server
          image: %s
          imagePullPolicy: IfNotPresent
          command: [sh, -c]
          args:
            - mkdir -p /srv/www/htdocs/harvester-iso && cd /srv/www/htdocs &&
              echo nginx >harvester-iso/harvester-release.yaml && exec httpd -f
          securityContext: {privileged: true}
          ports: [{containerPort: 80}]
          readinessProbe: {httpGet: {path: /harvester-iso/harvester-release.yaml, port: 80}}
          livenessProbe: {exec: {command: [sh, -c, test -f /srv/www/htdocs/harvester-iso/harvester-release.yaml]}}
          volumeMounts: [{name: iso, mountPath: /iso}]
      volumes: [{name: iso, persistentVolumeClaim: {claimName: hvst}}]
---
apiVersion: v1
kind: Service
metadata: {name: upgrade-repo-hvst, namespace: harvester-system}
spec:
  selector: {harvesterhci.io/upgrade: hvst, harvesterhci.io/upgradeComponent: repo}
  ports: [{port: 80, targetPort: 80}]
`

func (c *cluster) nginxPatch(t *testing.T) {
	const deployment, url = "deployment/upgrade-repo-hvst", "http://upgrade-repo-hvst.harvester-system.svc.cluster.local"
	pods := client.MatchingLabels{"harvesterhci.io/upgrade": "hvst"}
	next := c.publish(t, c.nextRelease(t))
	c.upload(t, "hvst", next)
	c.create(t, fmt.Sprintf(builtInRepo, isoPayload+c.current.Version))
	require.Equal(t, "nginx\n", string(c.fetch(t, url+"/harvester-iso/harvester-release.yaml")))
	require.ErrorContains(t, c.checkPodSecurity(t, pods), "violates PodSecurity")

	c.kubectl(t, "-n", namespace, "patch", deployment, "--patch-file", "../manifests/nginx-patch.yaml")
	c.awaitRollout(t, namespace, deployment)
	eventually(t, func() error { return c.checkPodSecurity(t, pods) }) // This fails until the old pod is gone.

	for path, want := range next.Tree() {
		// The scripts double the slash after bundle.
		got := c.fetch(t, url+"/harvester-iso/"+strings.Replace(path, "bundle/", "bundle//", 1))
		assert.True(t, string(want) == string(got), "%s differs", path)
	}
	probe := c.kubectl(t, "-n", namespace, "get", deployment, "-o",
		"jsonpath={..livenessProbe.exec}:{..livenessProbe.httpGet.port}{..livenessProbe.httpGet.path}")
	c.fetch(t, url+probe)
	_, err := rig.Output(c.Command(t.Context(), "curl", "--fail", "--silent", "--show-error", url+"/readyz/registry"))
	require.ErrorContains(t, err, "503", "serving files must not start the index")
	c.kubectl(t, "-n", namespace, "delete", deployment, "service/upgrade-repo-hvst")
}

func (c *cluster) standAloneRepo(t *testing.T) {
	r := c.publish(t, newRelease(t, "v1.8.92"))
	c.create(t, strings.Replace(string(readFile(t, "../manifests/repo.yaml")), "http://mirror.example:8080/harvester.iso", r.url, 1))
	c.awaitRollout(t, "upgrade-repo", "deployment/upgrade-repo")
	assert.Equal(t, r.Tree()["harvester-release.yaml"], c.fetch(t, "http://upgrade-repo.upgrade-repo.svc.cluster.local/harvester-iso/harvester-release.yaml"))
	output(t, c.NodeCommand(t.Context(), "node1", "ctr", "images", "pull", "--local", "--plain-http", "127.0.0.1:30808/"+harvesterImage+r.Version))
	c.kubectl(t, "delete", "-f", "../manifests/repo.yaml", "--wait=false")
}

func (c *cluster) removeAndInstallWithoutHelm(t *testing.T) {
	ours := func() string {
		return c.kubectl(t, "get", "-f", "../install/install.yaml", "--ignore-not-found", "-o", "name")
	}
	require.NotEmpty(t, ours())
	c.run(t, "make", "-C", projectRoot, "undeploy", "uninstall")
	require.Empty(t, ours())

	c.kubectl(t, "apply", "-k", "../install")
	c.awaitManager(t)
	c.kubectl(t, "delete", "-k", "../install", "--cascade=foreground")

	c.run(t, "make", "-C", projectRoot, "deploy")
	c.awaitManager(t)
	c.kubectl(t, "create", "--dry-run=server", "-f", "../manifests/addon.yaml")
}
