//go:build integration

package preflight_test

import (
	"context"
	"crypto/sha512"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/apiserver"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const (
	// readOnlyUser has the roles of docs/checks.md that only read, and no others.
	readOnlyUser = "reader"
	// jobsUser also has jobsRole, which that page gives for --on-nodes.
	jobsUser, jobsRole = "operator", "upgrade-preflight-on-nodes"
)

// schemaFields holds, by kind, the fields that a schema requires and no check reads.
var schemaFields = map[string]string{
	"Cluster":              "spec: {kubernetesVersion: v1.34.3+rke2r3}",
	"Machine":              "spec: {clusterName: local, bootstrap: {dataSecretName: b}, infrastructureRef: {apiGroup: rke.cattle.io, kind: CustomMachine, name: m}}",
	"Addon":                "spec: {enabled: false, chart: c, repo: r, version: v, valuesContent: ''}",
	"Upgrade":              "spec: {version: v1.7.1}",
	"UpgradePlan":          "spec: {version: v1.8.0}",
	"VirtualMachineBackup": "spec: {source: {kind: VirtualMachine, name: vm}}",
	"ScheduleVMBackup":     "spec: {cron: '0 * * * *', maxFailure: 2, retain: 3, vmbackup: {source: {kind: VirtualMachine, name: vm}}}",
	"Pod":                  "spec: {containers: [{name: main, image: 'rancher/mirrored-pause:3.6'}]}",
}

// liveCluster is a real API server that holds the objects of baseline.
type liveCluster struct {
	apiserver.Server
	// rules are those of the read-only roles in docs/checks.md.
	rules []rbacv1.PolicyRule
	// needs holds, by check, the permissions that the tables of docs/checks.md list.
	needs map[string][]string
	// options are the verb's, with a mirror of the sample ISO that was given the ISO's checksum.
	options preflight.Options
}

func startCluster(t *testing.T) *liveCluster {
	log.SetLogger(logr.Discard())
	c := &liveCluster{needs: map[string][]string{}}
	iso, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	c.options = preflight.Options{MinCertDays: preflight.DefaultMinCertDays, Mirror: serveMirror(t, repotest.SampleISO(), fmt.Sprintf("%x", sha512.Sum512(iso)))}
	t.Cleanup(func() { assert.NoError(t, c.Stop()) })
	require.NoError(t, c.Start())
	require.NoError(t, c.Admin.Create(t.Context(), standin.Object("v1", "Namespace", "", "apps")))
	c.replace(t, nil, build(t, baseline))

	page, err := os.ReadFile(testkit.Path("docs/checks.md"))
	require.NoError(t, err)
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\|[^|]*\\|([^|]*)\\|[^|]+\\|$").FindAllStringSubmatch(string(page), -1) {
		c.needs[row[1]] = regexp.MustCompile(`(get|list) [a-z0-9./-]+`).FindAllString(row[2], -1)
	}
	var roles []*unstructured.Unstructured
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		objects, err := standin.Parse(block[1])
		require.NoError(t, err)
		roles = append(roles, objects...)
	}
	for _, object := range roles {
		if object.GetName() == jobsRole {
			continue
		}
		var role rbacv1.ClusterRole
		require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role))
		c.rules = append(c.rules, role.Rules...)
	}
	for _, permission := range c.permissions() {
		c.addUserWithout(t, permission)
	}
	for _, role := range roles {
		users := []string{jobsUser, readOnlyUser}
		if role.GetName() == jobsRole {
			users = users[:1]
		}
		c.bind(t, role.GetKind(), role, users...)
	}
	// The authorizer learns of roles in the order of their creation, so this waits for every user.
	reader := c.client(t, c.as(readOnlyUser))
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		for _, check := range preflight.Run(t.Context(), preflight.Cluster{Reader: reader}, usualOptions, preflight.Health, preflight.Precheck).Checks {
			assert.NoError(collect, check.Err)
		}
	}, time.Minute, 100*time.Millisecond)
	return c
}

// permissions lists what the documented roles grant, as "verb resource.group".
func (c *liveCluster) permissions() []string {
	var all []string
	for _, rule := range c.rules {
		for _, resource := range rule.Resources {
			all = append(all, permission(rule, resource))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func permission(rule rbacv1.PolicyRule, resource string) string {
	return strings.Join(rule.Verbs, ",") + " " + schema.GroupResource{Group: rule.APIGroups[0], Resource: resource}.String()
}

// checksThatNeed returns the checks for which the docs list the permission, in the report's order.
func (c *liveCluster) checksThatNeed(report preflight.Report, permission string) string {
	return idsWhere(report, func(check preflight.Check) bool { return slices.Contains(c.needs[check.ID], permission) })
}

// offNodes runs every check that needs no Job, and leaves the others out of the report.
func (c *liveCluster) offNodes(t *testing.T, cluster preflight.Cluster) preflight.Report {
	report := preflight.Run(t.Context(), cluster, c.options)
	report.Checks = slices.DeleteFunc(report.Checks, func(check preflight.Check) bool {
		return check.Result == skipped && check.Message == preflight.ErrNotOnNodes.Error()
	})
	return report
}

// onNodes runs every check as the user, on three nodes of which the second is the given host.
func (c *liveCluster) onNodes(t *testing.T, user string, node2 simHost) preflight.Report {
	api, options := c.client(t, c.as(user)), c.options
	options.OnNodes = true
	hosts := map[string]simHost{"node1": goodHost(), "node2": node2, "node3": goodHost()}
	return preflight.Run(t.Context(), withHosts(t, reach(t, api), api, c.Admin, hosts), options)
}

func userWithout(permission string) string {
	return "cannot-" + strings.NewReplacer(" ", "-", "/", "-").Replace(permission)
}

func (c *liveCluster) addUserWithout(t *testing.T, denied string) {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: userWithout(denied)}}
	for _, rule := range c.rules {
		rule.Resources = slices.DeleteFunc(slices.Clone(rule.Resources), func(resource string) bool { return permission(rule, resource) == denied })
		if len(rule.Resources) > 0 {
			role.Rules = append(role.Rules, rule)
		}
	}
	c.bind(t, "ClusterRole", role, role.Name)
}

// bind creates a Role or a ClusterRole, and gives it to the users.
func (c *liveCluster) bind(t *testing.T, kind string, role client.Object, users ...string) {
	require.NoError(t, c.Admin.Create(t.Context(), role))
	binding := standin.Object("rbac.authorization.k8s.io/v1", kind+"Binding", role.GetNamespace(), role.GetName())
	binding.Object["roleRef"] = map[string]any{"kind": kind, "name": role.GetName()}
	var subjects []any
	for _, user := range users {
		subjects = append(subjects, map[string]any{"kind": "User", "name": user})
	}
	binding.Object["subjects"] = subjects
	require.NoError(t, c.Admin.Create(t.Context(), binding))
}

func (c *liveCluster) as(user string) *rest.Config {
	config := rest.CopyConfig(c.AdminConfig)
	config.Impersonate.UserName = user
	return config
}

func (*liveCluster) client(t *testing.T, config *rest.Config) client.Client {
	api, err := client.New(config, client.Options{})
	require.NoError(t, err)
	return api
}

// without reaches the cluster as a user who lacks one permission.
func (c *liveCluster) without(t *testing.T, permission string) preflight.Cluster {
	config := c.as(userWithout(permission))
	cluster := reach(t, c.client(t, config))
	if permission == "get nodes/proxy" {
		// The stand-in kubelets refuse nobody, so this request must go to the API server.
		core, err := typedcorev1.NewForConfig(config)
		require.NoError(t, err)
		cluster.Core = core.RESTClient()
	}
	return cluster
}

func build(t *testing.T, objects []fakecluster.Object) map[string]*unstructured.Unstructured {
	var complete []fakecluster.Object
	for _, o := range objects {
		complete = append(complete, object(o.Kind, o.Key, schemaFields[o.Kind]))
	}
	return fakecluster.Build(t, append(complete, objects...)...)
}

// change alters the baseline until the test ends. A change whose fields are gone removes its object.
func (c *liveCluster) change(t *testing.T, changes []fakecluster.Object) {
	touched := map[string]bool{}
	for _, change := range changes {
		touched[change.ID()] = true
	}
	original := slices.DeleteFunc(slices.Clone(baseline), func(o fakecluster.Object) bool { return !touched[o.ID()] })
	before, after := build(t, original), build(t, slices.Concat(original, changes))
	for _, change := range changes {
		if change.Fields == gone {
			delete(after, change.ID())
		}
	}
	c.replace(t, before, after)
	t.Cleanup(func() { c.replace(t, after, before) })
}

func (c *liveCluster) replace(t *testing.T, before, after map[string]*unstructured.Unstructured) {
	// A test's own context has ended by the time its cleanup runs.
	ctx := context.Background()
	var group errgroup.Group
	group.SetLimit(8)
	for _, object := range before {
		group.Go(func() error { return c.Admin.Delete(ctx, object.DeepCopy(), client.GracePeriodSeconds(0)) })
	}
	require.NoError(t, group.Wait())
	for _, object := range after {
		group.Go(func() error { return standin.Apply(ctx, c.Admin, object) })
	}
	require.NoError(t, group.Wait())
}

// withdraw makes the API server stop serving a CRD until the test ends. To a client that is the same
// as deleting the CRD, and the objects survive. It reports false if the resource is not a CRD's.
func (c *liveCluster) withdraw(t *testing.T, resource string) bool {
	ctx := context.Background()
	crd := standin.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", resource)
	if err := c.Admin.Get(ctx, client.ObjectKeyFromObject(crd), crd); err != nil {
		require.NoError(t, client.IgnoreNotFound(err))
		return false
	}
	versions, _, err := unstructured.NestedSlice(crd.Object, "spec", "versions")
	require.NoError(t, err)
	var served []map[string]any
	for _, version := range versions {
		if version := version.(map[string]any); version["served"] == true {
			served = append(served, version)
		}
	}
	serve := func(on bool) {
		for _, version := range served {
			version["served"] = on
		}
		patch := client.MergeFrom(crd.DeepCopy())
		require.NoError(t, unstructured.SetNestedSlice(crd.Object, versions, "spec", "versions"))
		require.NoError(t, c.Admin.Patch(ctx, crd, patch))
		require.Eventually(t, func() bool {
			list := &unstructured.UnstructuredList{}
			list.SetAPIVersion(standin.Text(crd, "spec", "group") + "/" + served[len(served)-1]["name"].(string))
			list.SetKind(standin.Text(crd, "spec", "names", "kind") + "List")
			return (c.client(t, c.AdminConfig).List(ctx, list) == nil) == on
		}, time.Minute, 20*time.Millisecond)
	}
	serve(false)
	t.Cleanup(func() { serve(true) })
	return true
}
