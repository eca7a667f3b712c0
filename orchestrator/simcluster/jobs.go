//go:build integration || bench

package simcluster

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// NewOS is the operating system of the sample release.
const NewOS = "Harvester v1.8.0"

// Fate is the outcome that the stand-ins give a Job. The zero value is success.
type Fate struct {
	// Runs keeps the pod running, Retries leaves the Job between two attempts, and
	// LacksImage keeps the pod from starting.
	Runs, Retries, LacksImage bool
	Fails                     bool
	// Report is the termination message.
	Report string
	Log    string
}

func (f Fate) final() bool { return !f.Runs && !f.Retries && !f.LacksImage }

type startedJob struct {
	pod  *corev1.Pod
	fate *Fate
}

func jobKey(job *batchv1.Job) string {
	return strings.TrimSpace(job.Labels[typeLabel] + " " + job.Labels[nodeLabel])
}

// runJobs stands in for the Job controller, the kubelets and the garbage collector.
func (w *standIns) runJobs(ctx context.Context) error {
	var jobs batchv1.JobList
	if err := w.cache.List(ctx, &jobs, client.HasLabels{planLabel}); err != nil {
		return err
	}
	orphans, script := maps.Clone(w.jobs), w.currentScript()
	var due []*batchv1.Job
	for i, job := range jobs.Items {
		delete(orphans, job.UID)
		if fate := w.jobs[job.UID].fate; (fate == nil || !fate.final()) && (job.Spec.Suspend == nil || !*job.Spec.Suspend) {
			due = append(due, &jobs.Items[i])
		}
	}
	slices.SortFunc(due, func(a, b *batchv1.Job) int { return strings.Compare(a.Name, b.Name) })
	for _, job := range due {
		fate, specific := script.Jobs[jobKey(job)]
		if !specific {
			fate = script.Jobs[job.Labels[typeLabel]]
		}
		if err := client.IgnoreNotFound(w.runJob(ctx, job.DeepCopy(), fate)); err != nil {
			return err
		}
	}
	for uid, orphan := range orphans {
		if err := client.IgnoreNotFound(w.Client.Delete(ctx, orphan.pod, client.GracePeriodSeconds(0))); err != nil {
			return err
		}
		delete(w.jobs, uid)
	}
	return nil
}

func (w *standIns) runJob(ctx context.Context, job *batchv1.Job, fate Fate) error {
	started := w.jobs[job.UID]
	if started.fate != nil && *started.fate == fate {
		return nil
	}
	if started.pod == nil {
		pod := &corev1.Pod{ObjectMeta: *job.Spec.Template.ObjectMeta.DeepCopy(), Spec: *job.Spec.Template.Spec.DeepCopy()}
		pod.Namespace, pod.GenerateName, pod.Spec.NodeName = job.Namespace, job.Name+"-", w.Nodes[0]
		if node := job.Labels[nodeLabel]; node != "" {
			pod.Spec.NodeName = node
		}
		if err := w.Client.Create(ctx, pod); err != nil {
			return err
		}
		started.pod = pod
		w.jobs[job.UID] = started
		w.observe(func(o *Observed) { o.Jobs = append(o.Jobs, job.DeepCopy()) })
	}
	outcome := fate
	if job.Labels[typeLabel] == "checksum" && fate == (Fate{}) {
		command, report, err := w.command(ctx, job.Spec.Template.Spec)
		if err != nil {
			return err
		}
		outcome.Fails = command.Run() != nil
		message, _ := os.ReadFile(report) // The message is empty if the pod wrote no file.
		outcome.Report, outcome.Log = string(message), fmt.Sprint(command.Stderr)
	}
	w.observe(func(o *Observed) { o.logs[started.pod.Name] = outcome.Log })
	started.pod.Status, started.pod.ResourceVersion = podStatus(started.pod.Spec, outcome), ""
	if err := w.Client.Status().Update(ctx, started.pod); err != nil {
		return err
	}
	patch := client.MergeFrom(job.DeepCopy())
	job.Status = jobStatus(job, outcome)
	if err := w.recordWrite(w.Client.Status().Patch(ctx, job, patch)); err != nil {
		return err
	}
	w.jobs[job.UID] = startedJob{pod: started.pod, fate: &fate}
	if kind := job.Labels[typeLabel]; fate.final() && !fate.Fails && (kind == "post-drain" || kind == "single-node-upgrade") {
		w.rebooting = append(w.rebooting, job.Labels[nodeLabel])
	}
	return nil
}

func podStatus(pod corev1.PodSpec, fate Fate) corev1.PodStatus {
	main := corev1.ContainerStatus{Name: pod.Containers[0].Name, Image: pod.Containers[0].Image}
	status := corev1.PodStatus{QOSClass: corev1.PodQOSBestEffort}
	switch {
	case fate.LacksImage:
		first := slices.Concat(pod.InitContainers, pod.Containers)[0]
		main = corev1.ContainerStatus{Name: first.Name, Image: first.Image}
		status.Phase, main.State.Waiting = corev1.PodPending, &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}
		if len(pod.InitContainers) > 0 {
			status.InitContainerStatuses = []corev1.ContainerStatus{main}
			return status
		}
	case fate.Runs || fate.Retries:
		status.Phase, main.State.Running = corev1.PodRunning, &corev1.ContainerStateRunning{}
	case fate.Fails:
		status.Phase, main.State.Terminated = corev1.PodFailed, &corev1.ContainerStateTerminated{ExitCode: 1, Message: fate.Report}
	default:
		status.Phase, main.State.Terminated = corev1.PodSucceeded, &corev1.ContainerStateTerminated{Message: fate.Report}
	}
	status.ContainerStatuses = []corev1.ContainerStatus{main}
	return status
}

func jobStatus(job *batchv1.Job, fate Fate) batchv1.JobStatus {
	status := batchv1.JobStatus{StartTime: &job.CreationTimestamp, Failed: job.Status.Failed}
	ends := func(reason, message string, conditions ...batchv1.JobConditionType) {
		for _, condition := range conditions {
			status.Conditions = append(status.Conditions, batchv1.JobCondition{Type: condition, Status: corev1.ConditionTrue, Reason: reason, Message: message})
		}
	}
	switch {
	case fate.Retries:
		status.Failed = 1
	case !fate.final():
		status.Active = 1
	case fate.Fails:
		status.Failed = 1
		ends("BackoffLimitExceeded", "Job has reached the specified backoff limit", batchv1.JobFailureTarget, batchv1.JobFailed)
	default:
		status.Succeeded, status.CompletionTime = 1, new(metav1.Now())
		ends("CompletionsReached", "", batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
	}
	return status
}

// reboot makes each rebooting node report the new OS.
func (w *standIns) reboot(ctx context.Context) error {
	for len(w.rebooting) > 0 && !w.currentScript().HoldReboot {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.rebooting[0]}}
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"nodeInfo":{"osImage":%q}}}`, NewOS))
		if err := w.recordWrite(w.Client.Status().Patch(ctx, node, patch)); err != nil {
			return err
		}
		w.rebooting = w.rebooting[1:]
	}
	return nil
}
