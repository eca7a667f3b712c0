package phases

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// multusChart starts the names of the DaemonSets that the skip file holds back.
	multusChart = "rke2-multus"
	// multusPatience is how long cleanup waits for them. After that it keeps their old images.
	multusPatience = 20 * time.Minute
	// containerCollection is a little longer than a kubelet takes to remove the containers of a deleted pod.
	containerCollection = 75 * time.Second
)

// upgradeMultus removes the skip files of the node roll, and waits until the old Multus has gone.
// Until then its images are in use, and cleanup would keep them.
func (c ImageCleanup) upgradeMultus(ctx context.Context, cleanupList string) error {
	if !c.State.Checkpoint.RollPrepared {
		return nil
	}
	runs, err := c.Runner.RunBatch(ctx, jobs.Batch{Nodes: c.Nodes.Names(), Build: c.Build.Jobs().UnskipMultusJob})
	if err != nil {
		return err
	}
	if unfinished := runs.Unfinished(); len(unfinished) > 0 {
		return planstate.WaitFor("the removal of the Multus skip file on %s", namelist.Join(unfinished.Nodes()))
	}
	var list api.Cleanup
	if err := json.Unmarshal([]byte(cleanupList), &list); err != nil {
		return nil //nolint:nilerr // The cleanup Jobs read the same list, and report what is wrong with it.
	}
	err = awaitMultus(ctx, c.Client, list.Remove)
	if wait, waits := errors.AsType[planstate.Waiting](err); waits && timeInPhase(c.State) > multusPatience {
		c.State.Note(ctx, "MultusNotUpgraded", fmt.Sprintf("The old Multus images were kept, after waiting %s for %s.", multusPatience, string(wait)))
		return nil
	}
	return err
}

// awaitMultus returns nil once no DaemonSet of Multus has a container of an old image any more.
func awaitMultus(ctx context.Context, reader client.Reader, oldImages []string) error {
	var sets appsv1.DaemonSetList
	if err := reader.List(ctx, &sets, client.InNamespace(metav1.NamespaceSystem)); err != nil {
		return err
	}
	isOld := func(container corev1.Container) bool {
		name, err := metadata.NormalizeName(container.Image)
		return err == nil && slices.Contains(oldImages, name)
	}
	isNew := func(pod corev1.Pod) bool { return time.Since(pod.CreationTimestamp.Time) < containerCollection }
	for _, set := range sets.Items {
		if !strings.HasPrefix(set.Name, multusChart) {
			continue
		}
		pod, status := set.Spec.Template.Spec, set.Status
		if slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), isOld) {
			return planstate.WaitFor("RKE2 to upgrade the DaemonSet %s", set.Name)
		}
		if status.ObservedGeneration < set.Generation || min(status.UpdatedNumberScheduled, status.NumberAvailable) < status.DesiredNumberScheduled {
			return planstate.WaitFor("the DaemonSet %s to roll out", set.Name)
		}
		var pods corev1.PodList
		if err := reader.List(ctx, &pods, client.InNamespace(set.Namespace), client.MatchingLabels(set.Spec.Template.Labels)); err != nil {
			return err
		}
		if slices.ContainsFunc(pods.Items, isNew) {
			return planstate.WaitFor("the kubelets to remove the old containers of the DaemonSet %s", set.Name)
		}
	}
	return nil
}
