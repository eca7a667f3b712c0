package phases

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planrepo"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/plantest"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// streamedPlan is a plan whose checksum Job has just completed. The cache has seen that, but
// not the pod.
type streamedPlan struct {
	cluster client.WithWatch
	cache   client.Reader
	job     *batchv1.Job
}

func newStreamedPlan(t *testing.T) streamedPlan {
	plan := plantest.Plan(upgradeplan.Status{Version: &upgradeplan.ISO{URL: "https://iso.test/harvester.iso"}})
	plan.Annotations[planstate.AnnotationCheckpoint] = `{"planUID":"plan-uid","stream":true}`
	job := manifests.Builder{Plan: plan}.ChecksumJob(manifests.Source{}, "")
	job.UID, job.Status.Conditions = "job-uid", []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
	cache := fake.NewClientBuilder().WithObjects(job.DeepCopy()).WithIndex(&corev1.Pod{}, jobs.PodIndex, jobs.IndexPod).Build()
	return streamedPlan{cluster: plantest.Cluster(t, plan, job), cache: cache, job: job}
}

func (s streamedPlan) addPod(t *testing.T, report string) {
	require.NoError(t, s.cluster.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: harvester.Namespace, Name: "pod", Labels: map[string]string{batchv1.ControllerUidLabel: "job-uid"}},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
			{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: report}}},
		}},
	}))
}

func (s streamedPlan) run(t *testing.T, live client.Client) error {
	state := plantest.Load(t, live)
	build := manifests.Builder{Plan: state.Plan}
	noLogs := func(context.Context, *corev1.Pod, string, int64) string { return "" }
	return ISODownload{
		Client: live, State: state, Build: build, ISO: planrepo.ISOAccess{Client: live, State: state, Build: build},
		Runner:   jobs.Runner{Client: live, Cache: s.cache, Namespace: harvester.Namespace, Owns: state.Owns, Logs: noLogs},
		Progress: &jobs.Progress{Logs: noLogs},
	}.Run(t.Context())
}

func TestAFailedPodListDoesNotFailAStreamedPlan(t *testing.T) {
	s := newStreamedPlan(t)
	s.addPod(t, `{"actual":"abc","size":7,"validator":"\"v1\""}`)
	require.ErrorIs(t, s.run(t, fakecluster.Failing(s.cluster, "Pod", plantest.ErrUnavailable)), plantest.ErrUnavailable)

	require.NoError(t, s.run(t, s.cluster))
	assert.Equal(t, planstate.Checkpoint{PlanUID: "plan-uid", Stream: true, ISOSHA512: "abc", ISOSize: 7, ISOValidator: `"v1"`}, plantest.Load(t, s.cluster).Checkpoint)
}

func TestAStreamedISOIsHashedAgainWhenThePodWasDeleted(t *testing.T) {
	s := newStreamedPlan(t)
	assert.ErrorAs(t, s.run(t, s.cluster), new(planstate.Waiting))
	assert.True(t, apierrors.IsNotFound(s.cluster.Get(t.Context(), client.ObjectKeyFromObject(s.job), &batchv1.Job{})))

	s.cache = nil
	assert.EqualError(t, s.run(t, s.cluster), "waiting for the ISO's checksum")
	assert.NoError(t, s.cluster.Get(t.Context(), client.ObjectKeyFromObject(s.job), &batchv1.Job{}))
}

func TestAReportWithNoValidatorFailsAStreamedPlan(t *testing.T) {
	s := newStreamedPlan(t)
	s.addPod(t, `{"actual":"abc","size":7}`)
	assert.ErrorContains(t, s.run(t, s.cluster), "ISOUnreadable: Job up-checksum reported no ETag")
}
