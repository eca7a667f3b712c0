//go:build integration

package orchestrator_test

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const userImage = `apiVersion: harvesterhci.io/v1beta1
kind: VirtualMachineImage
metadata: {name: mine, namespace: harvester-system, annotations: {harvesterhci.io/os-upgrade-image: "True"}}
`

// streamFrom serves the sample ISO over TLS, with a certificate that only the cluster's
// additional-ca vouches for.
func (s *scene) streamFrom(etag string) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		iso, err := os.Open(repotest.SampleISO())
		if !assert.NoError(s.t, err) {
			return
		}
		defer iso.Close()
		if etag != "" {
			w.Header().Set("ETag", etag)
		}
		http.ServeContent(w, r, "", time.Time{}, iso)
	}))
	s.t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	s.Apply("{apiVersion: harvesterhci.io/v1beta1, kind: Setting, metadata: {name: additional-ca}, value: %q}", ca)
	s.Apply(simcluster.Version+"spec: {isoURL: %q}", server.URL+"/harvester.iso")
	return server.URL + "/harvester.iso"
}

func TestStreamedISO(t *testing.T) {
	s := newScene(t, 1)
	location := s.streamFrom(`"v1"`)
	proxy := "http://" + testkit.FreeAddress(t)
	s.Apply(`{apiVersion: harvesterhci.io/v1beta1, kind: Setting, metadata: {name: http-proxy}, value: '{"httpsProxy": %q, "noProxy": "127.0.0.1"}'}`, proxy)
	s.play(m+"iso-source: stream", "")

	plan := s.succeeds()
	s.assertFullUpgrade(plan)
	seen := s.Observed()
	assert.Nil(t, seen.Image)
	assert.Empty(t, plan.Status.ISOImageID)
	repo := seen.Repo.Spec.Template.Spec.Containers[0]
	assert.Equal(t, location, repo.Args[1])
	assert.Contains(t, strings.Join(repo.Args, " "), `--if-match "v1"`)
	assert.Equal(t, []corev1.EnvVar{{Name: "HTTPS_PROXY", Value: proxy}, {Name: "NO_PROXY", Value: "127.0.0.1"}}, repo.Env)
}

func TestStreamingNeedsAValidator(t *testing.T) {
	s := newScene(t, 1)
	s.streamFrom("")
	s.play(m+"iso-source: stream", "")
	s.fails(upgradeplan.ISOUnreadable, "ETag")
	s.assertTidy()
}

func TestUsersImageIsOnlyWatched(t *testing.T) {
	s := newScene(t, 1)
	s.Apply(userImage + "spec: {backend: cdi, displayName: mine, sourceType: upload}")
	s.play("", "image: mine, version: not-looked-up")

	plan := s.succeeds()
	assert.Equal(t, "mine", plan.Status.ISOImageID)
	assert.Nil(t, plan.Status.Version)
	assert.Equal(t, "mine", s.Observed().Repo.Spec.Template.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
	assert.NotContains(t, s.Observed().Ran(), "checksum")
	assert.Equal(t, `"mine"`, s.Field(userImage, "spec", "displayName"))
	assert.Equal(t, "null", s.Field(userImage, "metadata", "ownerReferences"))
	s.assertTidy()
}

func TestACopyOfThePlansImageIsNotDeleted(t *testing.T) {
	s := newScene(t, 1)
	labelled := strings.Replace(userImage, "name: mine,", "name: mine, labels: {"+m+"upgrade-plan: up, "+m+"upgrade-component: iso},", 1)
	s.Apply("%sspec: {backend: cdi, displayName: mine, sourceType: upload}", labelled)
	s.play("", "image: mine")
	s.succeeds()
	s.assertTidy("VirtualMachineImage/mine")
}

func TestACopiedPlanInheritsNoProgress(t *testing.T) {
	s := newScene(t, 1)
	s.Apply(userImage+"spec: {backend: cdi, displayName: mine, sourceType: upload, checksum: %q}", strings.Repeat("a", 128))
	s.play(m+`ledger: '{"planUID":"old","isoSHA512":"aaaa"}', `+m+`replica-replenishment-wait-interval: "5"`, "image: mine")
	s.fails(upgradeplan.ChecksumMismatch)
	s.assertTidy()
}

func TestDiskCheckUsesEachKubeletsThreshold(t *testing.T) {
	s := newScene(t, 2)
	s.Follow(script{Jobs: jobOutcomes{"image-preload": {Runs: true}}, Kubelet: func(node string) simcluster.Kubelet {
		return map[string]simcluster.Kubelet{"node1": {UsedGiB: 72, Threshold: 100}, "node2": {UsedGiB: 60, Threshold: 70}}[node]
	}})
	s.play("", "")
	plan := s.waitsFor("preload on node1, node2")

	assert.Equal(t, "Warning DiskSpaceLow: node2 would be 73% full with 13 GiB more, above its image collection threshold of 70%; "+
		"a dry run with the release's real sizes will decide", s.Events(plan)[1])
	assert.Regexp(t, `--repo http://up-repo.harvester-system.svc --dry-run --threshold 95 --reserve [1-9]`, s.args("disk-check node1"),
		"node1 runs the repo, and its image collection is off")
	assert.Contains(t, s.args("disk-check node2"), "--threshold 70 --reserve 0")
}

func TestDiskCheckCanBeSkipped(t *testing.T) {
	s := newScene(t, 1)
	s.Follow(script{Kubelet: func(string) simcluster.Kubelet { return simcluster.Kubelet{Silent: true} }})
	s.play(m+`skip-garbage-collection-threshold-check: "1"`, "")
	s.succeeds()
	assert.NotContains(t, s.Observed().Ran(), "disk-check node1")
	assert.Contains(t, s.args("image-preload node1"), "--pin --threshold 100")
}

func TestForcedUpgradeWithoutPreloadOrCleanup(t *testing.T) {
	s := newScene(t, 1)
	s.Apply(simcluster.ServerVersion + "value: v1.9.2")
	s.play("", "force: true, imagePreloadOption: {concurrency: -1}")

	plan := s.succeeds()
	assert.Equal(t, fullHistory, history(plan))
	assert.Equal(t, []string{"checksum", "image-audit node1", "cluster-upgrade", "single-node-upgrade node1", "teardown node1"}, s.Observed().Ran())
	assert.Contains(t, s.args("image-audit node1"), "preload --pin-image", "the payload is proved and pinned, and nothing is audited")
	assert.Regexp(t, `^Image cleanup was skipped: .*v1\.9\.2`, plan.Status.Detail())
	assert.Contains(t, s.Events(plan), "Warning ImageCleanupSkipped: "+plan.Status.Detail())
	assert.Equal(t, upgradeplan.NodeSingleUpgraded, plan.Status.NodeState("node1"))
}

func TestCleanupKeepsWhatWorkloadsName(t *testing.T) {
	s := newScene(t, 2)
	template := func(image string) string {
		return "selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: '" + image + "'}]}}"
	}
	s.Apply("%s", `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: scaled-down, namespace: default}, spec: {replicas: 0, `+template("rancher/fleet:v0.14.1")+`}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: unrendered, namespace: default}, spec: {`+template("${IMAGE}")+`}}
---
{apiVersion: apps/v1, kind: ReplicaSet, spec: {`+template("rancher/kubectl:v1.33.1")+`},
 metadata: {name: old, namespace: default, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: d, uid: u, controller: true}]}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly, namespace: default},
 spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: "alpine:3"}]}}}}}}
---
{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: stopped, namespace: default},
 spec: {template: {spec: {volumes: [{name: drivers, containerDisk: {image: "corp.test/drivers:1"}}]}}}}`)
	s.Follow(script{Jobs: jobOutcomes{"image-cleanup": {Runs: true}}})
	s.play("", "")
	s.Await("up", func(status upgradeplan.Status) bool {
		return status.NodeState("node1") == upgradeplan.NodeImageCleaning
	})

	var files map[string]string
	require.NoError(t, json.Unmarshal([]byte(s.Field("{apiVersion: v1, kind: ConfigMap, metadata: {name: up-cleanup, namespace: harvester-system}}", "data")), &files))
	assert.Equal(t, []string{
		"corp.test/drivers:1", "docker.io/library/alpine:3", "docker.io/rancher/fleet:v0.14.1", "docker.io/rancher/harvester-upgrade-toolkit:v1.8.0", ownImage,
	}, strings.Fields(files["keep.txt"]))
	assert.Contains(t, files["cleanup.json"], "docker.io/rancher/kubectl:v1.33.1")
	assert.NotContains(t, s.objects(), "Job/up-image-cleanup-node2", "one node at a time")

	s.Follow(script{Jobs: jobOutcomes{"image-cleanup": {Report: `{"message":"removed 4 images"}`}}})
	s.succeeds()
	assert.NotContains(t, s.args("image-cleanup node2"), "--repo ", "cleanup needs neither the repo nor DNS")
}
