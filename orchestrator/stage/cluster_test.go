package stage

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	pauseImage = "docker.io/rancher/mirrored-pause:3.6"
	gib        = 1 << 30
	forever    = 1000 * time.Hour
)

var allNodes = []string{"node1", "node2", "node3"}

// cluster stands in for the API server, the Job controller, the kubelets and isotool. It runs on
// synctest's clock, so deadlines cost no time. The cluster suite has the real parts.
type cluster struct {
	*Client
	t   *testing.T
	api client.WithWatch
	// usedGiB is the use of each node's disk of 100 GiB.
	usedGiB int
	// threshold is the disk use, in percent, at which the kubelets collect images.
	threshold int
	// behave, if set, changes what a Job's pod does.
	behave func(job, *outcome)

	mu   sync.Mutex
	jobs []job
	logs map[string]string
	// mostAtOnce is the largest number of Jobs that have existed together.
	mostAtOnce int
}

// job is a Job that was created.
type job struct {
	task, node string
	// args holds isotool's arguments, joined by spaces.
	args   string
	object *batchv1.Job
	secret map[string][]byte
}

// outcome is what a pod does.
type outcome struct {
	takes    time.Duration
	exitCode int32
	report   api.NodeReport
	// message, if set, is the termination message in place of the report.
	message string
	log     string
	// waiting, if set, is the reason for which the container never starts.
	waiting string
}

// clusterTest runs a test on three nodes that run v1.7.1, with the objects added or merged in.
func clusterTest(t *testing.T, mirror Mirror, objects []fakecluster.Object, test func(*testing.T, *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		all := fakecluster.Healthy(len(allNodes))
		for _, node := range allNodes {
			all = append(all, fakecluster.Object{Kind: "Node", Key: node, Fields: fmt.Sprintf(
				"status: {nodeInfo: {architecture: amd64, osImage: Harvester v1.7.1}, images: [{names: [%q]}]}", pauseImage)})
		}
		c := &cluster{t: t, usedGiB: 20, threshold: 90, logs: map[string]string{}}
		c.api = interceptor.NewClient(fakecluster.New(t, append(all, objects...)...), interceptor.Funcs{Create: c.create})
		c.Client = c.connect(c.api, mirror)
		test(t, c)
	})
}

func (c *cluster) connect(through client.Client, mirror Mirror) *Client {
	core, err := typedcorev1.NewForConfig(&rest.Config{Host: "127.0.0.1:1", QPS: -1, Transport: c})
	require.NoError(c.t, err)
	connected, err := newClient(nodejob.Runner{Client: through, Core: core.RESTClient(), Mirror: nodejob.Mirror(mirror)})
	require.NoError(c.t, err)
	connected.LogDir = c.t.TempDir()
	return connected
}

// RoundTrip answers for the kubelets.
func (c *cluster) RoundTrip(request *http.Request) (*http.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var body string
	switch path := request.URL.Path; {
	case strings.HasSuffix(path, "/configz"):
		body = fmt.Sprintf(`{"kubeletconfig": {"imageGCHighThresholdPercent": %d}}`, c.threshold)
	case strings.HasSuffix(path, "/stats/summary"):
		body = fmt.Sprintf(`{"node": {"fs": {"usedBytes": %d, "availableBytes": %d, "capacityBytes": %d}}}`,
			int64(c.usedGiB)*gib, int64(100-c.usedGiB)*gib, int64(100)*gib)
	default:
		body = c.logs[strings.Split(path, "/")[6]]
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func (c *cluster) create(ctx context.Context, store client.WithWatch, object client.Object, options ...client.CreateOption) error {
	object.SetUID(types.UID(object.GetName()))
	object.SetCreationTimestamp(metav1.Now())
	if err := store.Create(ctx, object, options...); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch object := object.(type) {
	case *corev1.Secret:
		c.jobs[len(c.jobs)-1].secret = object.DeepCopy().Data
	case *batchv1.Job:
		var all batchv1.JobList
		require.NoError(c.t, store.List(ctx, &all))
		c.mostAtOnce = max(c.mostAtOnce, len(all.Items))
		pod := object.Spec.Template.Spec
		command := pod.Containers[0].Command
		// The script's name is followed by its own three arguments.
		args := strings.Join(command[slices.Index(command, "bootstrap")+4:], " ")
		created := job{task: strings.Split(object.Name, "-")[2], node: pod.NodeName, args: args, object: object.DeepCopy()}
		c.jobs = append(c.jobs, created)
		go c.runPod(store, created)
	}
	return nil
}

// runPod ends when the pod does, or when its Job is deleted.
func (c *cluster) runPod(store client.Client, j job) {
	ctx, does := c.t.Context(), succeed(j)
	if c.behave != nil {
		c.behave(j, &does)
	}
	pod := &corev1.Pod{ObjectMeta: *j.object.ObjectMeta.DeepCopy(), Spec: j.object.Spec.Template.Spec}
	pod.ResourceVersion, pod.Labels[batchv1.ControllerUidLabel] = "", string(j.object.UID)
	pod.Status.Phase = corev1.PodRunning
	if does.waiting != "" {
		pod.Status.Phase, does.takes = corev1.PodPending, forever
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: does.waiting}}}}
	}
	c.setLog(pod.Name, "progress: halfway")
	assert.NoError(c.t, store.Create(ctx, pod))
	for end := time.Now().Add(does.takes); time.Now().Before(end); {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(time.Until(end), 5*time.Second)):
		}
		if store.Get(ctx, client.ObjectKeyFromObject(pod), &batchv1.Job{}) != nil {
			return
		}
	}
	c.setLog(pod.Name, does.log)
	does.report.OK = does.exitCode == 0
	report, _ := does.report.Encode()
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: does.exitCode, Reason: "Error", Message: cmp.Or(does.message, string(report)),
	}}}}
	assert.NoError(c.t, client.IgnoreNotFound(store.Status().Update(ctx, pod)))
}

func (c *cluster) setLog(pod, log string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.logs[pod] = log
}

// succeed is what isotool does on a node where all is well.
func succeed(j job) outcome {
	does := outcome{takes: 4500 * time.Millisecond, report: api.NodeReport{Verb: strings.Fields(j.args)[0], Images: 9, Message: j.task + " is done"}}
	switch j.task {
	case "measure":
		does.measures(api.Disk{Measured: true, Fits: true, Content: 5 * gib})
	case "plan":
		does.prints(api.UndoResult{Removed: []string{"docker.io/rancher/fleet:v0.15.0"}})
	case "cleanup":
		does.prints(api.CleanupResult{Images: []api.CleanupDecision{{Name: "docker.io/rancher/fleet:v0.14.1", Remove: true}}})
	}
	return does
}

func (o *outcome) measures(disk api.Disk) {
	o.report.Disk = &disk
	o.prints(api.PreloadResult{BytesToFetch: disk.Content, Disk: disk})
}

func (o *outcome) prints(result any) {
	document, _ := json.MarshalIndent(result, "", "  ")
	o.log = "progress: running\n" + string(document)
}

// on changes what the Jobs of one task do, on one node or, if that is empty, on all.
func (c *cluster) on(task, node string, change func(*outcome)) {
	c.behave = func(j job, does *outcome) {
		if j.task == task && (node == "" || j.node == node) {
			change(does)
		}
	}
}

// ran returns the Jobs of a task, in the order in which they were created.
func (c *cluster) ran(task string) []job {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.jobs), func(j job) bool { return j.task != task })
}

func (c *cluster) nodesOf(task string) (nodes []string) {
	for _, j := range c.ran(task) {
		nodes = append(nodes, j.node)
	}
	return nodes
}

// add creates an object in the running cluster.
func (c *cluster) add(object fakecluster.Object) {
	assert.NoError(c.t, c.api.Create(c.t.Context(), object.Build(c.t)))
}

func (c *cluster) assertNothingLeft() {
	c.t.Helper()
	for _, list := range []client.ObjectList{&batchv1.JobList{}, &corev1.PodList{}, &corev1.SecretList{}, &coordinationv1.LeaseList{}} {
		require.NoError(c.t, c.api.List(c.t.Context(), list, client.InNamespace("harvester-system")))
		assert.Zero(c.t, meta.LenList(list), "%T", list)
	}
}

func results(report Report) (all []Result) {
	for _, node := range report.Nodes {
		all = append(all, node.Result)
	}
	return all
}
