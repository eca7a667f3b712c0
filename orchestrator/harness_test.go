//go:build integration

package orchestrator_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestMain(m *testing.M) { os.Exit(simcluster.Main(m)) }

const (
	ownImage     = "example.test/upgrade-repo:v1"
	planKind     = "apiVersion: management.harvesterhci.io/v1beta1\nkind: UpgradePlan\n"
	inertUpgrade = "apiVersion: harvesterhci.io/v1beta1\nkind: Upgrade\nmetadata: {name: up, namespace: harvester-system}\n"
	// m starts the annotations of a plan.
	m          = "management.harvesterhci.io/"
	payloadISO = m + "payload: iso"
)

var updateMethods = []string{"spec", "values", "kubevirt", "spec", "workloadUpdateStrategy", "workloadUpdateMethods"}

type (
	script      = simcluster.Script
	jobOutcomes = map[string]simcluster.Fate
)

// scene is a simulated cluster in which a plan called "up" is played.
type scene struct {
	*simcluster.Cluster
	t      *testing.T
	config orchestrator.Config
}

func newScene(t *testing.T, nodes int) *scene {
	c := simcluster.New(t, nodes)
	return &scene{Cluster: c, t: t, config: orchestrator.Config{
		Image: ownImage, Payload: upgradeplan.PayloadToolkit, RepoURL: c.RepoURL(), Namespace: "harvester-system",
		JobBackoffLimit: orchestrator.DefaultJobBackoffLimit, PodStartDeadline: time.Hour, PreflightPatience: time.Hour,
		Dial: simcluster.Dial(c.CertificateAddress()), Logger: logr.Discard(),
	}}
}

// startManager runs a manager until stop is called or the test ends.
func (s *scene) startManager(cluster *rest.Config) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done, config := make(chan struct{}), s.config
	go func() {
		defer close(done)
		if err := orchestrator.Run(ctx, cluster, config); ctx.Err() == nil {
			s.t.Errorf("the manager ended: %v", err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	s.t.Cleanup(stop)
	return stop
}

// withWebhooks starts a manager and waits until the API server calls it.
func (s *scene) withWebhooks() {
	_, text, err := net.SplitHostPort(testkit.FreeAddress(s.t))
	require.NoError(s.t, err)
	port, err := strconv.Atoi(text)
	require.NoError(s.t, err)
	s.config.Webhooks = &orchestrator.Webhooks{
		Host: "127.0.0.1", Port: port, Service: "upgrade-manager-webhook", Secret: "upgrade-manager-webhook-tls", Configuration: "upgrade-manager",
	}
	s.InstallWebhooks(port)
	s.startManager(s.ManagerConfig())
	probe := s.Object(planManifest("probe", "", "version: absent"))
	s.Eventually(func(t *assert.CollectT) {
		assert.ErrorContains(t, s.Client.Create(context.Background(), probe.DeepCopy(), client.DryRunAll), "Version absent does not exist")
	})
}

func planManifest(name, annotations, spec string) string {
	if !strings.Contains(spec, "version:") && !strings.Contains(spec, "image:") {
		spec = "version: v1.8.0, " + spec
	}
	return fmt.Sprintf("%smetadata: {name: %s, annotations: {%s}}\nspec: {%s}", planKind, name, annotations, spec)
}

// play runs the stand-ins and a manager, and creates the plan.
func (s *scene) play(annotations, spec string) {
	s.Animate()
	if s.config.Webhooks == nil {
		s.startManager(s.ManagerConfig())
	}
	s.Apply("%s", planManifest("up", annotations, spec))
}

func (s *scene) succeeds() *upgradeplan.UpgradePlan {
	s.t.Helper()
	plan := s.AwaitEnd("up")
	require.Equal(s.t, upgradeplan.Succeeded, plan.Status.CurrentPhase, plan.Status.Detail())
	return plan
}

func (s *scene) fails(reason upgradeplan.FailureReason, causes ...string) *upgradeplan.UpgradePlan {
	s.t.Helper()
	plan := s.AwaitEnd("up")
	require.Equal(s.t, upgradeplan.Failed, plan.Status.CurrentPhase)
	assert.Regexp(s.t, "^"+reason+": ", plan.Status.Detail())
	for _, cause := range causes {
		assert.Contains(s.t, plan.Status.Detail(), cause)
	}
	return plan
}

// waitsFor returns the plan once it says that it waits for this, and checks that it
// reports no error.
func (s *scene) waitsFor(text string) *upgradeplan.UpgradePlan {
	s.t.Helper()
	plan := s.Await("up", func(status upgradeplan.Status) bool {
		return strings.Contains(status.Detail(), text) || status.CurrentPhase.Terminal()
	})
	require.Contains(s.t, plan.Status.Detail(), text)
	assert.Equal(s.t, []string{"Available=True Executable", "Progressing=True " + string(plan.Status.CurrentPhase), "Degraded=False ReconcileSuccess"}, conditions(plan))
	return plan
}

func (s *scene) annotate(annotations string) {
	s.Apply("%smetadata: {name: up, annotations: {%s}}", planKind, annotations)
}

func (s *scene) deletePlan(options ...client.DeleteOption) error {
	return s.Client.Delete(context.Background(), s.Object(planKind+"metadata: {name: up}"), options...)
}

func (s *scene) awaitGone() {
	s.Eventually(func(t *assert.CollectT) {
		assert.Equal(t, "null", s.Field(planKind+"metadata: {name: up}", "status"))
	})
}

// objects lists what exists with the plan's label, as "Kind/name".
func (s *scene) objects() []string {
	var names []string
	for _, kind := range []string{"batch/v1 Job", "apps/v1 Deployment", "v1 Service", "v1 ConfigMap", "harvesterhci.io/v1beta1 VirtualMachineImage", "harvesterhci.io/v1beta1 Upgrade"} {
		apiVersion, kind, _ := strings.Cut(kind, " ")
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
		require.NoError(s.t, s.Client.List(context.Background(), list, client.MatchingLabels{m + "upgrade-plan": "up"}))
		for _, item := range list.Items {
			names = append(names, kind+"/"+item.GetName())
		}
	}
	return names
}

// settings gives the three settings that a plan changes.
func (s *scene) settings() []string {
	return []string{s.Field(simcluster.Replenishment, "value"), s.Field(simcluster.Descheduler, "spec", "enabled"), s.Field(simcluster.Chart, updateMethods...)}
}

var originalSettings = []string{`"600"`, "true", `["LiveMigrate"]`}

func (s *scene) strategy() string {
	return s.Field(simcluster.Provisioning, "spec", "rkeConfig", "upgradeStrategy")
}

// assertTidy checks that teardown has left the cluster as it was, but for these objects.
func (s *scene) assertTidy(spared ...string) {
	s.t.Helper()
	assert.ElementsMatch(s.t, spared, s.objects())
	assert.Equal(s.t, originalSettings, s.settings())
	assert.Equal(s.t, "null", s.strategy())
	assert.Empty(s.t, s.Observed().Undrained)
	for _, node := range s.Nodes {
		assert.Equal(s.t, "null", s.Field("{apiVersion: v1, kind: Node, metadata: {name: "+node+"}}", "metadata", "annotations", m+"pendingOSImage"))
	}
	s.Eventually(func(t *assert.CollectT) {
		assert.Equal(t, "null", s.Field(planKind+"metadata: {name: up}", "metadata", "finalizers"))
	})
}

// args gives the command line of the main container of a Job that has run.
func (s *scene) args(job string) string {
	s.t.Helper()
	found := s.Observed().Job(job)
	require.NotNil(s.t, found, "no Job %q among %v", job, s.Observed().Ran())
	container := found.Spec.Template.Spec.Containers[0]
	return strings.Join(append(container.Command, container.Args...), " ")
}

func conditions(plan *upgradeplan.UpgradePlan) []string {
	var lines []string
	for _, name := range []string{"Available", "Progressing", "Degraded"} {
		if condition := meta.FindStatusCondition(plan.Status.Conditions, name); condition != nil {
			lines = append(lines, fmt.Sprintf("%s=%s %s", name, condition.Status, condition.Reason))
		}
	}
	return lines
}

func history(plan *upgradeplan.UpgradePlan) string {
	var phases []string
	for _, transition := range plan.Status.PhaseTransitionTimestamps {
		phases = append(phases, string(transition.Phase))
	}
	return strings.Join(phases, " ")
}
