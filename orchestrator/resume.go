package orchestrator

import (
	"cmp"
	"context"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// resume acts on the annotation that asks to retry a halted plan. The annotation goes
// last, so that a restart in between repeats the work and does not lose the request.
func (p *pass) resume(ctx context.Context) error {
	if p.plan.Status.Halted() {
		for _, script := range []nodeScript{preDrain, postDrain} {
			if err := p.rewind(ctx, script); err != nil {
				return err
			}
		}
		if err := p.createInertUpgrade(ctx); err != nil {
			return err
		}
		p.enter(ctx, upgradeplan.Failed)
		p.enter(ctx, upgradeplan.NodeUpgrading)
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	delete(p.plan.Annotations, upgradeplan.AnnotationResume)
	return p.saveMetadata(ctx)
}

// rewind deletes the failed Jobs of a script and, once the cache agrees that they are
// gone, takes their nodes back to running it. No other state ever moves backward.
func (p *pass) rewind(ctx context.Context, script nodeScript) error {
	states := p.plan.Status.NodeUpgradeStatuses
	for node, status := range states {
		if status.State != script.failed {
			continue
		}
		t, err := p.findTask(ctx, script.jobType, node)
		if err != nil {
			return err
		}
		if t.job != nil {
			failed := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: t.job.Namespace, Name: t.job.Name}}
			err := p.live.Delete(ctx, failed, client.PropagationPolicy(metav1.DeletePropagationBackground))
			return cmp.Or(client.IgnoreNotFound(err), waitFor("Job %s to be deleted", failed.Name))
		}
		states[node] = upgradeplan.NodeStatus{State: script.running}
	}
	return nil
}
