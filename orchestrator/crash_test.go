//go:build integration

package orchestrator_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/planclient"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// tripwire cuts a manager off from the API server after its first write that no earlier
// manager has made. The manager does not even see the answer to that write.
type tripwire struct {
	next http.RoundTripper
	// made is shared by all managers. A write that is repeated to the byte changes nothing,
	// and would otherwise keep every manager from getting past it.
	made    *sync.Map
	tripped chan struct{}
}

var errKilled = errors.New("the manager was killed")

func (w tripwire) RoundTrip(request *http.Request) (*http.Response, error) {
	select {
	case <-w.tripped:
		return nil, errKilled
	default:
	}
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	response, err := w.next.RoundTrip(request)
	if err != nil || request.Method == http.MethodGet || response.StatusCode >= http.StatusMultipleChoices {
		return response, err
	}
	if _, repeated := w.made.LoadOrStore(sha256.Sum256(fmt.Append(body, request.Method, request.URL)), true); repeated {
		return response, nil
	}
	response.Body.Close()
	close(w.tripped)
	return nil, errKilled
}

// killAfterEveryWrite runs one manager after another until the plan is in the state, and
// returns how many it killed.
func (s *scene) killAfterEveryWrite(made *sync.Map, done func(*upgradeplan.UpgradePlan) bool) (kills int) {
	for ; !done(s.Await("up", func(upgradeplan.Status) bool { return true })); kills++ {
		tripped, config := make(chan struct{}), s.ManagerConfig()
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return tripwire{next, made, tripped} })
		stop := s.startManager(config)
		select {
		case <-tripped:
			stop()
		case <-time.After(simcluster.Patience):
			s.t.Fatalf("manager %d wrote nothing", kills+1)
		}
	}
	s.t.Logf("killed %d managers", kills)
	return kills
}

// failedLogs returns the logs that the plan's record has kept.
func (s *scene) failedLogs() (logs []string) {
	plans, err := planclient.New(s.ManagerConfig())
	require.NoError(s.t, err)
	record, err := plans.Record(s.t.Context(), "up")
	require.NoError(s.t, err)
	for log, err := range record.FailedLogs(s.t.Context()) {
		assert.NoError(s.t, err)
		logs = append(logs, string(log.Text))
	}
	return logs
}

func released(plan *upgradeplan.UpgradePlan) bool {
	return plan.Status.CurrentPhase.Terminal() && len(plan.Finalizers) == 0
}

func TestKillingTheManagerAfterEveryWrite(t *testing.T) {
	s := newScene(t, 2)
	s.Animate()
	s.Apply("%s", planManifest("up", "", ""))
	assert.Greater(t, s.killAfterEveryWrite(&sync.Map{}, released), 70)
	s.assertFullUpgrade(s.succeeds())
}

// The other paths: the inert Upgrade, a halt and its resume, VM restore, and teardown
// after a failure.
func TestKillingTheManagerAroundFailures(t *testing.T) {
	s, made := newScene(t, 2), &sync.Map{}
	s.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: up-restore-vm, namespace: harvester-system}, data: {node1: default/gpu}}")
	s.Follow(script{Jobs: jobOutcomes{"post-drain node1": {Runs: true}}})
	s.Animate()
	s.Apply("%s", planManifest("up", payloadISO, "restoreVM: true"))
	s.killAfterEveryWrite(made, func(plan *upgradeplan.UpgradePlan) bool { return plan.Status.Reached(upgradeplan.ISODownloading) })
	stop := s.startManager(s.ManagerConfig())
	s.Await("up", func(status upgradeplan.Status) bool { return status.NodeState("node1") == upgradeplan.NodePostDraining })
	stop()

	s.Follow(script{Jobs: jobOutcomes{"post-drain node1": {Fails: true, Log: "elemental failed"}}})
	s.killAfterEveryWrite(made, func(plan *upgradeplan.UpgradePlan) bool { return plan.Status.CurrentPhase == upgradeplan.Failed })
	s.fails(upgradeplan.NodeUpgradeFailed, "elemental failed")

	s.Follow(script{Jobs: jobOutcomes{"image-cleanup node2": {Fails: true, Log: "containerd is down"}}})
	s.annotate(m + `resume: "true"`)
	s.killAfterEveryWrite(made, released)
	s.fails(upgradeplan.ImageCleanupFailed, "containerd is down")
	assert.Equal(t, []string{"node2", "node1"}, s.Observed().Drained)
	assert.Equal(t, "5", s.Field(simcluster.Provisioning, "spec", "rkeConfig", "provisionGeneration"))
	s.assertTidy("Job/up-node-upgrade-restore-vm-node1", "ConfigMap/up-stopped-vms")
	assert.ElementsMatch(t, []string{"elemental failed", "containerd is down"}, s.failedLogs())
}
