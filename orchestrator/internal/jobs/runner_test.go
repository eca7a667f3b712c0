package jobs

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func jobOn(node string) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: "job-" + node, UID: types.UID(node), Labels: map[string]string{"owner": "us"}, CreationTimestamp: metav1.Now(),
	}}
}

func podOf(node string, status corev1.PodStatus) *corev1.Pod {
	return &corev1.Pod{Status: status, ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: "pod-" + node, UID: types.UID(node), Labels: map[string]string{batchv1.ControllerUidLabel: node},
	}}
}

// newRunner returns a Runner with no cache, in a cluster that holds the objects.
func newRunner(objects ...client.Object) Runner {
	return Runner{
		Client: fake.NewClientBuilder().WithObjects(objects...).Build(), Namespace: "ns", StartDeadline: time.Hour,
		Owns: func(job metav1.Object) bool { return job.GetLabels()["owner"] == "us" },
		Logs: func(context.Context, *corev1.Pod, string, int64) string { return "" },
	}
}

func end(t *testing.T, r Runner, node string, how batchv1.JobConditionType) {
	job := jobOn(node)
	require.NoError(t, r.Client.Get(t.Context(), client.ObjectKeyFromObject(job), job))
	job.Status.Conditions = []batchv1.JobCondition{{Type: how, Status: corev1.ConditionTrue, Reason: "BackoffLimitExceeded"}}
	require.NoError(t, r.Client.Status().Update(t.Context(), job))
}

func states(t *testing.T, r Runner, batch Batch) []State {
	runs, err := r.RunBatch(t.Context(), batch)
	require.NoError(t, err)
	require.Equal(t, batch.Nodes, runs.Nodes())
	var all []State
	for _, run := range runs {
		all = append(all, run.State)
	}
	return all
}

func countJobs(t *testing.T, r Runner) int {
	var list batchv1.JobList
	require.NoError(t, r.Client.List(t.Context(), &list))
	return len(list.Items)
}

func TestABatchKeepsToItsConcurrencyAndGoesOnAfterAFailure(t *testing.T) {
	r, batch := newRunner(), Batch{Nodes: []string{"a", "b", "c", "d"}, Build: jobOn, Concurrency: 2}
	for range 2 {
		assert.Equal(t, []State{Running, Running, Queued, Queued}, states(t, r, batch))
	}
	end(t, r, "b", batchv1.JobComplete)
	assert.Equal(t, []State{Running, Complete, Running, Queued}, states(t, r, batch))
	end(t, r, "a", batchv1.JobFailed)

	batch.StopOnFailure = true
	assert.Equal(t, []State{Failed, Complete, Running, Queued}, states(t, r, batch))
	assert.Equal(t, 3, countJobs(t, r))
	batch.StopOnFailure = false
	assert.Equal(t, []State{Failed, Complete, Running, Running}, states(t, r, batch))
}

func TestALaggingCacheDoesNotExceedTheConcurrency(t *testing.T) {
	r := newRunner()
	r.Cache = fake.NewClientBuilder().Build()
	for range 3 {
		assert.Equal(t, []State{Running, Queued, Queued}, states(t, r, Batch{Nodes: []string{"a", "b", "c"}, Build: jobOn, Concurrency: 1}))
	}
	assert.Equal(t, 1, countJobs(t, r))
}

func TestTheResultOfAnotherOwnersJobIsNotUsed(t *testing.T) {
	theirs := jobOn("a")
	theirs.Labels = nil
	r := newRunner(theirs)
	end(t, r, "a", batchv1.JobComplete)
	run, err := r.Ensure(t.Context(), jobOn("a"))
	require.NoError(t, err)
	assert.Equal(t, Run{State: Running}, run)
}

func TestStartDeadline(t *testing.T) {
	old, recent := metav1.NewTime(time.Now().Add(-2*time.Hour)), metav1.Now()
	pod := func(created metav1.Time, phase corev1.PodPhase, init corev1.ContainerState) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: created},
			Status:     corev1.PodStatus{Phase: phase, InitContainerStatuses: []corev1.ContainerStatus{{State: init}}},
		}
	}
	endedAt := func(at metav1.Time) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: at}}
	}
	for name, c := range map[string]struct {
		pod        *corev1.Pod
		failedPods int32
		want       State
	}{
		"no pod was ever created":        {want: Stuck},
		"between two attempts":           {failedPods: 1, want: Running},
		"pending for long":               {pod: pod(old, corev1.PodPending, corev1.ContainerState{}), want: Stuck},
		"a new attempt is pending":       {pod: pod(recent, corev1.PodPending, corev1.ContainerState{}), want: Running},
		"slow work":                      {pod: pod(old, corev1.PodRunning, corev1.ContainerState{}), want: Running},
		"a slow init container":          {pod: pod(old, corev1.PodPending, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}), want: Running},
		"an init container just ended":   {pod: pod(old, corev1.PodPending, endedAt(recent)), want: Running},
		"the next container never began": {pod: pod(old, corev1.PodPending, endedAt(old)), want: Stuck},
	} {
		job := jobOn("a")
		job.CreationTimestamp, job.Status.Failed = old, c.failedPods
		assert.Equal(t, c.want, Runner{StartDeadline: time.Hour}.ApplyStartDeadline(Run{State: Running, Job: job, Pod: c.pod}).State, name)
	}
}

func failedRun(t *testing.T, message string) (Runner, Run) {
	r := newRunner(jobOn("a"), podOf("a", corev1.PodStatus{
		InitContainerStatuses: []corev1.ContainerStatus{{Name: "pin", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: message}}}},
		ContainerStatuses:     []corev1.ContainerStatus{{Name: "audit"}},
	}))
	end(t, r, "a", batchv1.JobFailed)
	run, err := r.Find(t.Context(), "job-a")
	require.NoError(t, err)
	return r, run
}

func TestDiagnosePrefersTheReportThenTheLog(t *testing.T) {
	const lastLines = "Job job-a: BackoffLimitExceeded; its last lines:\n"
	for _, c := range []struct{ termination, log, want string }{
		{`{"message":"free 3 GiB"}`, "noise", "free 3 GiB"},
		{"cut short", "the whole log", lastLines + "the whole log"},
		{"the kubelet is gone\n", "", lastLines + "the kubelet is gone"},
		{"", "", "Job job-a: BackoffLimitExceeded"},
	} {
		r, run := failedRun(t, c.termination)
		r.Logs = func(_ context.Context, _ *corev1.Pod, container string, _ int64) string {
			assert.Equal(t, "pin", container)
			return c.log
		}
		diagnosis, err := r.Diagnose(t.Context(), run)
		require.NoError(t, err)
		assert.Equal(t, []string{"BackoffLimitExceeded", c.want}, []string{diagnosis.Reason, diagnosis.Message})
	}
}

func TestDiagnoseDoesNotGuessWhenThePodsCannotBeListed(t *testing.T) {
	r, run := failedRun(t, `{"message":"free 3 GiB"}`)
	unavailable := errors.New("the API server is restarting")
	r.Client = interceptor.NewClient(fake.NewClientBuilder().Build(), interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return unavailable
		},
	})
	_, err := r.Diagnose(t.Context(), run)
	assert.ErrorIs(t, err, unavailable)
}

func TestProgressReadsAFewLogsAtATimeAndReachesAll(t *testing.T) {
	var runs Runs
	for i := range 2 * logsPerRefresh {
		runs = append(runs, Run{State: Running, Pod: podOf(fmt.Sprint(i), corev1.PodStatus{Phase: corev1.PodRunning})})
	}
	reads := 0
	progress := Progress{Logs: func(_ context.Context, pod *corev1.Pod, _ string, _ int64) string {
		reads++
		return "progress: " + pod.Name
	}}
	progress.Refresh(t.Context(), runs)
	progress.refreshed = time.Now().Add(time.Hour)
	progress.Refresh(t.Context(), runs)
	assert.Equal(t, logsPerRefresh, reads)
	assert.Equal(t, "preload", progress.Describe(runs[len(runs)-1], "preload"))

	progress.refreshed = time.Time{}
	progress.Refresh(t.Context(), runs)
	for _, run := range runs {
		assert.Equal(t, "preload: "+run.Pod.Name, progress.Describe(run, "preload"))
	}
	assert.Equal(t, "queued", progress.Describe(Run{}, "preload"))
}

func TestJobsAndTheirSpecsDoNotDependOnThePlanOrTheManager(t *testing.T) {
	dependencies, err := exec.Command("go", "list", "-deps", ".", "../jobspec").Output()
	require.NoError(t, err)
	require.Contains(t, string(dependencies), "/internal/jobspec\n")
	for _, unwanted := range []string{"/orchestrator/upgradeplan\n", "controller-runtime/pkg/manager\n", "controller-runtime/pkg/cache\n"} {
		assert.NotContains(t, string(dependencies), unwanted)
	}
}
