package nodejob

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

// The labels of our Jobs, pods and Secrets.
const (
	// labelRun holds an ID for each call of Runner.Run.
	labelRun = "upgrade-repo.harvesterhci.io/run"
	// labelLocked marks what was made under the Lock.
	labelLocked = "upgrade-repo.harvesterhci.io/locked"
)

const (
	// podPatience is how long a deleted pod may take to end before it is removed by force.
	podPatience  = 3 * graceSeconds * time.Second
	sweepTimeout = 3 * podPatience
)

// sweep removes the Jobs, Secrets and pods that have the labels, and waits until the pods are
// gone. It goes on after ctx has ended, because an interrupted run must tidy up too.
func sweep(ctx context.Context, api client.Client, labels client.MatchingLabels) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sweepTimeout)
	defer cancel()
	namespace := client.InNamespace(harvester.Namespace)
	err := errors.Join(
		api.DeleteAllOf(ctx, &batchv1.Job{}, namespace, labels, client.PropagationPolicy(metav1.DeletePropagationBackground)),
		api.DeleteAllOf(ctx, &corev1.Secret{}, namespace, labels),
		api.DeleteAllOf(ctx, &corev1.Pod{}, namespace, labels))
	if err == nil {
		err = wait.PollUntilContextTimeout(ctx, pollInterval/2, podPatience, true, func(ctx context.Context) (bool, error) {
			var pods corev1.PodList
			err := api.List(ctx, &pods, namespace, labels)
			return len(pods.Items) == 0, err
		})
	}
	if wait.Interrupted(err) {
		// A node that is down never confirms that its pod has ended.
		err = api.DeleteAllOf(ctx, &corev1.Pod{}, namespace, labels, client.GracePeriodSeconds(0))
	}
	if err != nil {
		return fmt.Errorf("remove our Jobs from %s: %w; they go by themselves within %s", harvester.Namespace, err, orphanLife+ttlSeconds*time.Second)
	}
	return nil
}
