package nodejob

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
)

// ErrNotReady is the result of a node whose kubelet is not healthy.
var ErrNotReady = errors.New("the node is not Ready; bring it back, then run this again")

// startWaiting starts as many of the waiting nodes as the task's concurrency allows.
func (b *batch) startWaiting(ctx context.Context) error {
	stale := b.task.FreshFiles != nil
	for _, n := range b.nodes {
		if n.result != nil || n.job != "" || b.task.Concurrency > 0 && len(b.running()) >= b.task.Concurrency {
			continue
		}
		if stale {
			files, err := b.task.FreshFiles(ctx)
			if err != nil {
				return err
			}
			b.addFiles(files)
			stale = false
		}
		if err := b.start(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

// start creates the node's Job, or finishes the node if it cannot have one. An error means that no
// other node could have a Job either.
func (b *batch) start(ctx context.Context, n *nodeRun) error {
	arch := n.node.Status.NodeInfo.Architecture
	program, served := b.programs[arch]
	abi, supported := abis[arch]
	switch {
	case !harvester.IsReady(&n.node):
		b.finish(n, notRun("%w", ErrNotReady))
	case !served || !supported:
		b.finish(n, notRun("the mirror has no isotool for linux/%s; unpack it from upgrade-repo-linux-%[1]s.tar.gz, and give it to isotool serve with --program", arch))
	case len(n.images) == 0:
		b.finish(n, notRun("the node has no image that a Job can start with; check that it runs a pod of %s", metav1.NamespaceSystem))
	default:
		return b.create(ctx, n, spec{
			meta: b.nextMeta(n.node.Name), node: n.node.Name, image: n.images[0], abi: abi, program: program,
			args: b.task.Args(n.node.Name), hasSecret: len(b.secretData) > 0,
		}.job())
	}
	return nil
}

func (b *batch) nextMeta(node string) metav1.ObjectMeta {
	// A dot may be part of a node's name, but would be a poor part of a pod's.
	name := kube.Name("upgrade-repo", b.task.Name, b.id+strconv.Itoa(b.created), strings.ReplaceAll(node, ".", "-"))
	return metav1.ObjectMeta{Namespace: harvester.Namespace, Name: name, Labels: map[string]string{
		labelRun: b.id, labelLocked: strconv.FormatBool(b.task.Lock != nil),
	}}
}

func (b *batch) create(ctx context.Context, n *nodeRun, job *batchv1.Job) error {
	if b.created == 0 {
		// A Job is accepted even if its pods are not, and would wait without a word.
		trial := &corev1.Pod{ObjectMeta: *job.ObjectMeta.DeepCopy(), Spec: *job.Spec.Template.Spec.DeepCopy()}
		if err := b.Client.Create(ctx, trial, client.DryRunAll); err != nil {
			return fmt.Errorf("%w; this needs the right to run privileged pods in %s", err, harvester.Namespace)
		}
	}
	b.created++
	if err := b.Client.Create(ctx, job); err != nil {
		return fmt.Errorf("create Job %s: %w", job.Name, err)
	}
	n.job, n.started, n.extended = job.Name, time.Now(), time.Now()
	if len(b.secretData) > 0 {
		if err := b.Client.Create(ctx, secretOf(job, b.secretData)); err != nil {
			return fmt.Errorf("create Secret %s: %w", job.Name, err)
		}
	}
	b.tell(n, "starting")
	return nil
}
