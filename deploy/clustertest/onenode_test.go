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
	s := newSite(t, 1)
	s.installManager(t)
	s.scenario(t, "FromAnUploadedImage", (*site).fromAnUploadedImage)
	s.requireRBACSufficed(t)
	s.scenario(t, "NginxPatch", (*site).nginxPatch)
	s.scenario(t, "StandAloneRepo", (*site).standAloneRepo)
	s.scenario(t, "RemoveAndInstallWithoutHelm", (*site).removeAndInstallWithoutHelm)
}

func (s *site) upload(t *testing.T, name string, r *release) {
	t.Helper()
	s.create(t, r.imageManifest(name))
	s.kubectl(t, "-n", namespace, "wait", "virtualmachineimage", name, "--for=condition=Imported", "--timeout="+patience.String())
}

func (s *site) fromAnUploadedImage(t *testing.T) {
	next := s.publish(t, s.nextRelease(t))
	s.load(t, s.Nodes, next.toolkit)
	s.upload(t, "uploaded", next)
	before := s.baseline(t) // holds the user's image, which must outlive the plan

	s.create(t, planManifest("single", "", "image: uploaded"))
	assert.Equal(t, allPhases, s.awaitPlan(t, "single", inPhase("Succeeded")).phases())
	s.requireUpgraded(t, before, next)
	assert.Equal(t, "0", s.kubectl(t, "-n", namespace, "get", "lease", "upgrade-manager", "-o", "jsonpath={.spec.leaseTransitions}"),
		"after the reboot the manager must resume its own lease, not wait it out")
	s.requireImagesRun(t, corev1.PullNever)
}

// builtInRepo has the shape that Harvester's controller gives its repo. busybox plays nginx, and
// serves a placeholder where nginx has the mounted ISO.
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

func (s *site) nginxPatch(t *testing.T) {
	const deployment, url = "deployment/upgrade-repo-hvst", "http://upgrade-repo-hvst.harvester-system.svc.cluster.local"
	pods := client.MatchingLabels{"harvesterhci.io/upgrade": "hvst"}
	next := s.publish(t, s.nextRelease(t))
	s.upload(t, "hvst", next)
	s.create(t, fmt.Sprintf(builtInRepo, isoPayload+s.current.Version))
	require.Equal(t, "nginx\n", string(s.fetch(t, url+"/harvester-iso/harvester-release.yaml")))
	require.ErrorContains(t, s.podSecurityVerdict(t, pods), "violates PodSecurity")

	s.kubectl(t, "-n", namespace, "patch", deployment, "--patch-file", "../manifests/nginx-patch.yaml")
	s.awaitRollout(t, namespace, deployment)
	eventually(t, func() error { return s.podSecurityVerdict(t, pods) }) // until the old pod is gone

	for path, want := range next.Tree() {
		// The scripts double the slash after bundle.
		got := s.fetch(t, url+"/harvester-iso/"+strings.Replace(path, "bundle/", "bundle//", 1))
		assert.True(t, string(want) == string(got), "%s differs", path)
	}
	probe := s.kubectl(t, "-n", namespace, "get", deployment, "-o",
		"jsonpath={..livenessProbe.exec}:{..livenessProbe.httpGet.port}{..livenessProbe.httpGet.path}")
	s.fetch(t, url+probe)
	_, err := rig.Output(s.Command(t.Context(), "curl", "--fail", "--silent", "--show-error", url+"/readyz/registry"))
	require.ErrorContains(t, err, "503", "serving files must not start the index")
	s.kubectl(t, "-n", namespace, "delete", deployment, "service/upgrade-repo-hvst")
}

func (s *site) standAloneRepo(t *testing.T) {
	r := s.publish(t, newRelease(t, "v1.8.92"))
	s.create(t, strings.Replace(string(readFile(t, "../manifests/repo.yaml")), "http://mirror.example:8080/harvester.iso", r.url, 1))
	s.awaitRollout(t, "upgrade-repo", "deployment/upgrade-repo")
	assert.Equal(t, r.Tree()["harvester-release.yaml"], s.fetch(t, "http://upgrade-repo.upgrade-repo.svc.cluster.local/harvester-iso/harvester-release.yaml"))
	output(t, s.NodeCommand(t.Context(), "node1", "ctr", "images", "pull", "--local", "--plain-http", "127.0.0.1:30808/"+harvesterImage+r.Version))
	s.kubectl(t, "delete", "-f", "../manifests/repo.yaml", "--wait=false")
}

func (s *site) removeAndInstallWithoutHelm(t *testing.T) {
	ours := func() string {
		return s.kubectl(t, "get", "-f", "../install/install.yaml", "--ignore-not-found", "-o", "name")
	}
	require.NotEmpty(t, ours())
	s.run(t, "make", "-C", projectRoot, "undeploy", "uninstall")
	require.Empty(t, ours())

	s.kubectl(t, "apply", "-k", "../install")
	s.awaitManager(t)
	s.kubectl(t, "delete", "-k", "../install", "--cascade=foreground")

	s.run(t, "make", "-C", projectRoot, "deploy")
	s.awaitManager(t)
	s.kubectl(t, "create", "--dry-run=server", "-f", "../manifests/addon.yaml")
}
