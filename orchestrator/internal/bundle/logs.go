package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/record"
)

// ManagerLabels selects the manager's Deployment and its pods, in any namespace.
var ManagerLabels = client.MatchingLabels{"app.kubernetes.io/name": "upgrade-manager"}

func (a *archive) addLogs(ctx context.Context) {
	if err := a.UnlistedAttempts(); err != nil {
		a.couldNotCollect("logs/failed", err)
	}
	for _, attempt := range a.Record.Attempts {
		file := "logs/failed/" + attempt.Pod + ".log"
		if attempt.Stopped {
			file = "logs/stopped/" + attempt.Pod + ".log"
		}
		if text, err := a.Log(ctx, attempt); err != nil {
			a.couldNotCollect(file, err)
		} else {
			a.add(file, text)
		}
	}
	silent := map[string]bool{}
	pods := a.listPods(ctx, "logs/pods", client.InNamespace(harvester.Namespace), client.MatchingLabels{manifests.LabelPlan: a.Plan.Name})
	a.addPodLogs(ctx, "logs/pods", silent, slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return slices.ContainsFunc(a.Record.Attempts, func(attempt record.Attempt) bool { return attempt.PodUID == pod.UID && !attempt.Stopped })
	}))

	managers := a.listPods(ctx, "logs/manager", ManagerLabels)
	if managers != nil && len(managers) == 0 {
		a.couldNotCollect("logs/manager", errors.New("the cluster has no pod of the manager"))
	}
	a.addPodLogs(ctx, "logs/manager", silent, managers)
}

// listPods returns nil only if the pods could not be listed.
func (a *archive) listPods(ctx context.Context, folder string, options ...client.ListOption) []corev1.Pod {
	var pods corev1.PodList
	if err := a.Reader.List(ctx, &pods, options...); err != nil {
		a.couldNotCollect(folder, err)
		return nil
	}
	return append([]corev1.Pod{}, pods.Items...)
}

// addPodLogs waits only once for a node that does not answer, and adds that node to silent.
func (a *archive) addPodLogs(ctx context.Context, folder string, silent map[string]bool, pods []corev1.Pod) {
	for _, pod := range pods {
		file, node := folder+"/"+pod.Name+".log", pod.Spec.NodeName
		if a.err != nil {
			return
		}
		if silent[node] {
			a.couldNotCollect(file, fmt.Errorf("%s did not answer in time", node))
			continue
		}
		log, err := record.ReadPodLog(ctx, a.Core, &pod)
		if err != nil {
			silent[node] = errors.Is(err, context.DeadlineExceeded)
			a.couldNotCollect(file, err)
			continue
		}
		a.add(file, log.Text)
	}
}
