package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// minNodesForFullReplicas is the cluster size below which volumes are degraded by design.
const minNodesForFullReplicas = 3

// namesOf names the items that match.
func namesOf[T any](items []T, name func(T) string, matches func(T) bool) []string {
	var names []string
	for _, item := range items {
		if matches(item) {
			names = append(names, name(item))
		}
	}
	return names
}

func (r *review) nodesWhere(matches func(corev1.Node) bool) []string {
	return namesOf(r.nodes, func(node corev1.Node) string { return node.Name }, matches)
}

func (r *review) checkNodes() {
	if len(r.nodes) == 0 {
		r.refuse("spec", "the cluster has no nodes")
	}
	r.refuseAny(r.nodesWhere(func(n corev1.Node) bool { return !harvester.IsReady(&n) }),
		"nodes are not ready", "repair or remove them")
	r.refuseAny(r.nodesWhere(func(n corev1.Node) bool { return n.Spec.Unschedulable }),
		"nodes are cordoned", "uncordon them")
	r.refuseAny(r.nodesWhere(func(n corev1.Node) bool { return !harvester.IsManaged(&n) }),
		"nodes lack the label "+harvester.LabelManaged+"=true", "wait until they have joined, or remove them")
}

func (r *review) checkCluster(ctx context.Context) error {
	cluster, err := harvester.Clusters.Find(ctx, r.reader, harvester.LocalCluster)
	switch {
	case err != nil:
		return err
	case cluster == nil:
		r.refuse("spec", "the provisioning Cluster fleet-local/local does not exist; is this a Harvester cluster?")
	case !cluster.Status.Ready:
		r.refuse("spec", "the provisioning Cluster fleet-local/local is not ready; see its conditions")
	}
	return nil
}

func (r *review) checkMachines(ctx context.Context) error {
	machines, err := harvester.ListMachines(ctx, r.reader)
	if err != nil {
		return err
	}
	const advice = "repair or remove them"
	r.refuseAny(namesOf(machines, harvester.Machine.Key, func(m harvester.Machine) bool { return m.Status.Phase != "Running" }),
		"Machines are not running", advice)
	r.refuseAny(namesOf(machines, harvester.Machine.Key, func(m harvester.Machine) bool { return m.Status.NodeRef.Name == "" }),
		"Machines have no node", advice)
	if len(machines) != len(r.nodes) {
		r.refuse("spec", "there are %d nodes but %d Machines; remove the leftovers", len(r.nodes), len(machines))
	}
	nodeOf := map[string]string{}
	for _, machine := range machines {
		nodeOf[machine.Name] = machine.Status.NodeRef.Name
	}
	r.refuseAny(r.nodesWhere(func(n corev1.Node) bool { return nodeOf[n.Annotations[harvester.AnnotationMachine]] != n.Name }),
		"nodes are not paired with a Machine", "their annotation "+harvester.AnnotationMachine+" must name the Machine that refers to them")
	return nil
}

func (r *review) checkVolumes(ctx context.Context) error {
	volumes, err := harvester.Volumes.List(ctx, r.reader)
	if err != nil {
		return err
	}
	where := func(matches func(harvester.Volume) bool) []string {
		return namesOf(volumes, harvester.Volume.Claim, matches)
	}
	if len(r.nodes) >= minNodesForFullReplicas {
		r.refuseAny(where(func(v harvester.Volume) bool { return v.Status.Robustness == "degraded" }),
			"volumes are degraded", "wait until Longhorn has rebuilt them")
	}
	if len(r.nodes) == 1 {
		return nil
	}
	inUse := func(v harvester.Volume) bool {
		return slices.Contains([]string{"creating", "attaching", "attached"}, v.Status.State)
	}
	r.refuseAny(where(func(v harvester.Volume) bool { return v.Spec.NumberOfReplicas == 1 && inUse(v) }),
		"volumes in use have a single replica", "add a replica or stop their workloads")
	if !r.plan.Marked(upgradeplan.AnnotationSkipDetachedVolume) {
		r.refuseAny(where(func(v harvester.Volume) bool { return v.Spec.NumberOfReplicas == 1 && !inUse(v) }),
			"detached volumes have a single replica", "add a replica, or accept the risk with the annotation "+upgradeplan.AnnotationSkipDetachedVolume)
	}
	return nil
}

func (r *review) checkBackups(ctx context.Context) error {
	backups, err := harvester.Backups.List(ctx, r.reader)
	if err != nil {
		return err
	}
	r.refuseAny(namesOf(backups, harvester.Backup.Key, func(b harvester.Backup) bool { return !b.Status.ReadyToUse && b.Status.Error == nil }),
		"VM backups are running", "wait until they end")
	schedules, err := harvester.BackupSchedules.List(ctx, r.reader)
	r.refuseAny(namesOf(schedules, harvester.BackupSchedule.Key, func(s harvester.BackupSchedule) bool { return !s.Status.Suspended }),
		"backup schedules are active", "suspend them")
	return err
}

func (r *review) checkCharts(ctx context.Context) error {
	charts, err := harvester.ManagedCharts.List(ctx, r.reader)
	r.refuseAny(namesOf(charts, harvester.ManagedChart.Key, func(c harvester.ManagedChart) bool {
		ready := c.Status.Conditions.Get("Ready")
		return ready.Type != "" && ready.Status != "True"
	}), "ManagedCharts are not ready", "see their Ready condition")
	return err
}

func (r *review) checkAddons(ctx context.Context) error {
	addons, err := harvester.Addons.List(ctx, r.reader)
	r.refuseAny(namesOf(addons, harvester.Addon.Key, harvester.Addon.InTransition),
		"Addons are in transition", "wait until they settle")
	return err
}
