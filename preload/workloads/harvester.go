package workloads

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// The tables follow package/upgrade/upgrade_manifests.sh and deploy/charts/harvester in
// Harvester's source. A namespace alone proves nothing, since users put workloads there too.
var (
	// upgradedReleases gives, by the namespace of their workloads, the Helm releases that an upgrade moves on.
	upgradedReleases = map[string][]string{
		"harvester-system":                {"harvester", "vm-import-controller", "pcidevices-controller", "harvester-seeder", "nvidia-driver-toolkit"},
		"longhorn-system":                 {"harvester"},
		"kube-system":                     {"harvester", "descheduler", "kubeovn-operator"},
		"cattle-system":                   {"rancher", "rancher-webhook", "system-upgrade-controller", "mcc-local-managed-system-upgrade-controller"},
		"cattle-fleet-system":             {"fleet"},
		"cattle-fleet-local-system":       {"fleet-agent-local"},
		"cattle-provisioning-capi-system": {"rancher-provisioning-capi"},
		"cattle-turtles-system":           {"rancher-turtles"},
		"cattle-monitoring-system":        {"rancher-monitoring"},
		"cattle-logging-system":           {"rancher-logging"},
	}
	// upgradedByName are the workloads that the upgrade edits or waits for, and whose names are fixed.
	upgradedByName = []reference{
		{"cattle-system", "Deployment", "rancher"},
		{"cattle-system", "Deployment", "rancher-webhook"},
		{"cattle-system", "Deployment", "harvester-cluster-repo"},
		{"cattle-fleet-system", "Deployment", "fleet-controller"},
		{"cattle-fleet-local-system", "Deployment", "fleet-agent"},
		{"cattle-fleet-local-system", "StatefulSet", "fleet-agent"},
		{"cattle-capi-system", "Deployment", "capi-controller-manager"},
		{"harvester-system", "Deployment", "harvester"},
		{"harvester-system", "Deployment", "harvester-webhook"},
		{"harvester-system", "Deployment", "virt-operator"},
		{"harvester-system", "Deployment", "virt-api"},
		{"harvester-system", "Deployment", "virt-controller"},
		{"harvester-system", "DaemonSet", "virt-handler"},
		{"longhorn-system", "DaemonSet", "longhorn-manager"},
	}
)

// maxOwnerDepth ends the walk up a chain of owners that a file has made circular.
const maxOwnerDepth = 8

type reference struct{ namespace, kind, name string }

// origin is what an object's metadata says about who made it.
type origin struct {
	// release is the Helm release, which Fleet's bundles and Harvester's add-ons have too.
	release string
	// operator is the value of a managed-by label, and kubeVirtRole that of the label kubevirt.io.
	operator, kubeVirtRole string
	controlPlane           bool
	owner                  reference
	ownerGroup             string
}

func originOf(meta object) origin {
	labels := meta.child("labels")
	o := origin{
		release: cmp.Or(meta.child("annotations").text("meta.helm.sh/release-name"),
			labels.text("helm.sh/release"), labels.text("app.kubernetes.io/instance"), labels.text("release")),
		operator:     cmp.Or(labels.text("longhorn.io/managed-by"), labels.text("app.kubernetes.io/managed-by")),
		kubeVirtRole: labels.text("kubevirt.io"),
		controlPlane: labels.text("tier") == "control-plane",
	}
	owners, _ := meta["ownerReferences"].([]any)
	for _, entry := range owners {
		// Longhorn marks no owner as the controller, so the first one stands in.
		if owner, _ := asObject(entry); owner["controller"] == true || o.owner.kind == "" {
			o.owner = reference{meta.text("namespace"), owner.text("kind"), owner.text("name")}
			o.ownerGroup = apiGroup(owner.text("apiVersion"))
		}
	}
	return o
}

// UsersAfterUpgrade is UsersByImage without the images that an upgrade replaces: those that are
// among running, the names of the cluster's release, in Harvester's own workloads. The upgrade
// edits no other workload, and one whose origin is in doubt is taken for a user's. Give all
// workloads in one call, since a pod is known by its owner.
func UsersAfterUpgrade(workloads []Workload, running []string) map[string][]string {
	known := ownersAmong(workloads)
	return usersOf(workloads, func(w Workload, image string) bool {
		return !slices.Contains(running, image) || !known.isHarvesters(w, 0) && !w.getsFromKubeVirt(image)
	})
}

// getsFromKubeVirt reports the launcher image of a VM's pod. The VM's disks stay the user's.
func (w Workload) getsFromKubeVirt(image string) bool {
	repository, _ := metadata.SplitName(image)
	return w.Kind == "Pod" && path.Base(repository) == "virt-launcher" &&
		(w.origin.kubeVirtRole == "virt-launcher" || w.origin.kubeVirtRole == "hotplug-disk")
}

// owners holds the workloads that were given, which may own each other.
type owners map[reference]*Workload

// ownersAmong leaves out the kinds that own nothing. Most of a large dump is pods.
func ownersAmong(workloads []Workload) owners {
	known, kinds := owners{}, map[string]bool{"Deployment": true, "CronJob": true}
	for _, w := range workloads {
		kinds[w.origin.owner.kind] = true
	}
	for i, w := range workloads {
		if kinds[w.Kind] {
			known[reference{w.Namespace, w.Kind, w.Name}] = &workloads[i]
		}
	}
	return known
}

func (known owners) isHarvesters(w Workload, depth int) bool {
	if depth == maxOwnerDepth {
		return false
	}
	if owner, found := known.find(w.origin.owner); found {
		return known.isHarvesters(owner, depth+1)
	}
	return slices.Contains(upgradedByName, reference{w.Namespace, w.Kind, w.Name}) ||
		isUpgradedRelease(w.Namespace, w.origin.release) || w.origin.isHarvestersOperator(w.Namespace)
}

// find looks an owner up. Dumps often leave ReplicaSets and Jobs out, so it also tries the
// Deployment or CronJob whose name theirs starts with.
func (known owners) find(owner reference) (Workload, bool) {
	candidates := []reference{owner}
	if maker := map[string]string{"ReplicaSet": "Deployment", "Job": "CronJob"}[owner.kind]; maker != "" {
		candidates = append(candidates, reference{owner.namespace, maker, owner.name[:max(0, strings.LastIndex(owner.name, "-"))]})
	}
	for _, candidate := range candidates {
		if w, found := known[candidate]; found && candidate.name != "" {
			return *w, true
		}
		if slices.Contains(upgradedByName, candidate) {
			return Workload{Kind: candidate.kind, Namespace: candidate.namespace, Name: candidate.name}, true
		}
	}
	return Workload{}, false
}

func isUpgradedRelease(namespace, release string) bool {
	// RKE2 brings its own charts, and upgrades them with itself.
	return slices.Contains(upgradedReleases[namespace], release) || namespace == "kube-system" && strings.HasPrefix(release, "rke2-")
}

// isHarvestersOperator reports a workload that one of Harvester's components made, and makes anew.
func (o origin) isHarvestersOperator(namespace string) bool {
	switch {
	case o.owner.kind == "HelmChart":
		return isUpgradedRelease(namespace, o.owner.name)
	case namespace == "harvester-system":
		return o.operator == "virt-operator" || o.owner.kind == "CDI"
	case namespace == "longhorn-system":
		return o.operator == "longhorn-manager" || o.ownerGroup == "longhorn.io"
	case namespace == "kube-system":
		return o.owner.kind == "Node" && o.controlPlane // These are RKE2's static pods.
	case o.ownerGroup == "monitoring.coreos.com", o.ownerGroup == "logging.banzaicloud.io":
		return slices.ContainsFunc(upgradedReleases[namespace], func(release string) bool { return strings.HasPrefix(o.owner.name, release+"-") })
	}
	return false
}
