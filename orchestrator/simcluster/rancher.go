//go:build integration || bench

package simcluster

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
)

// newPlanner restarts the last node first, so that a manager that assumes Rancher's order fails.
func newPlanner(c *Cluster, cache client.Reader) *standin.Planner {
	order := slices.Clone(c.Nodes)
	slices.Reverse(order)
	return &standin.Planner{
		Reader: cache, Writer: c.Client, Nodes: simulatedNodes{c}, Order: order, Role: standin.Worker,
		Rollout: standin.Rollout{KubernetesVersion: firstKubernetes, ProvisionGeneration: FirstGeneration},
	}
}

func (w *standIns) runPlanner(ctx context.Context) error {
	if err := w.reboot(ctx); err != nil {
		return err
	}
	wrote, err := w.planner.Step(ctx)
	if wrote {
		return w.recordWrite(err)
	}
	return err
}

// simulatedNodes run no pods, so they are not cordoned, and the Script decides how a drain ends.
type simulatedNodes struct{ *Cluster }

func (simulatedNodes) PlanSecret(node string) string { return "plan-" + node }

func (simulatedNodes) Cordon(context.Context, string) error { return nil }

func (n simulatedNodes) Drain(context.Context, string, standin.DrainOptions) error {
	if message := n.currentScript().DrainError; message != "" {
		return errors.New(message)
	}
	return nil
}

func (n simulatedNodes) Uncordon(_ context.Context, _ string, last bool) (bool, error) {
	return !last || !n.currentScript().HoldLastUncordon, nil
}

func (n simulatedNodes) Restarted(restart standin.Restart) {
	n.observe(func(o *Observed) {
		if restart.Drained {
			o.Drained = append(o.Drained, restart.Node)
		} else {
			o.Undrained = append(o.Undrained, restart.Node)
		}
	})
}
