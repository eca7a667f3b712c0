package roll

import (
	"context"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
)

// StoppedVMs returns, by node, the VMs that the plan's scripts have stopped, each as "namespace/name".
// For a plan of a manager that kept no list of its own, these are only those of each node's last attempt.
func StoppedVMs(ctx context.Context, reader client.Reader, build manifests.Builder) (map[string][]string, error) {
	stopped := map[string][]string{}
	for _, list := range []*corev1.ConfigMap{build.StoppedVMsConfigMap(), build.RestoreVMConfigMap()} {
		if err := reader.Get(ctx, client.ObjectKeyFromObject(list), list); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		for node, names := range list.Data {
			for name := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
				if !slices.Contains(stopped[node], name) {
					stopped[node] = append(stopped[node], name)
				}
			}
		}
	}
	return stopped, nil
}

// rememberStoppedVMs adds the node's VMs in the payload's list to the plan's own, and returns them all.
// Each attempt of a script replaces the payload's list with the VMs that it still finds running.
func (s Scripts) rememberStoppedVMs(ctx context.Context, node string) ([]string, error) {
	stopped, err := StoppedVMs(ctx, s.Client, s.Build)
	if err != nil || len(stopped[node]) == 0 {
		return nil, err
	}
	return stopped[node], s.writeVMs(ctx, s.Build.StoppedVMsConfigMap(), node, stopped[node])
}

// restoreVMs creates the Job that starts the VMs which the script stopped. The plan does not
// fail if that Job does.
func (s Scripts) restoreVMs(ctx context.Context, node *corev1.Node) error {
	stopped, err := s.rememberStoppedVMs(ctx, node.Name)
	if err != nil || len(stopped) == 0 || !s.State.Plan.Spec.RestoresVMs() || harvester.IsWitness(node) {
		return err
	}
	if err := s.writeVMs(ctx, s.Build.RestoreVMConfigMap(), node.Name, stopped); err != nil {
		return err
	}
	if err := kube.CreateIfMissing(ctx, s.Client, s.Build.RestoreVMJob(node.Name)); err != nil {
		return err
	}
	s.State.Events.Normal(ctx, "RestoreVMJobDispatched", "Starting the VMs that were stopped on "+node.Name)
	return nil
}

// writeVMs sets the node's entry in a list, which it creates if need be.
func (s Scripts) writeVMs(ctx context.Context, list *corev1.ConfigMap, node string, vms []string) error {
	entry := strings.Join(vms, ",")
	if err := s.Client.Get(ctx, client.ObjectKeyFromObject(list), list); client.IgnoreNotFound(err) != nil || list.Data[node] == entry {
		return err
	}
	patch := client.MergeFrom(list.DeepCopy())
	if list.Data == nil {
		list.Data = map[string]string{}
	}
	list.Data[node] = entry
	if list.ResourceVersion == "" {
		return s.Client.Create(ctx, list)
	}
	return s.Client.Patch(ctx, list, patch)
}
