//go:build integration || bench

package simcluster

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// These labels are repeated here, so that a test fails if the controller misspells its own.
const (
	planLabel = "management.harvesterhci.io/upgrade-plan"
	typeLabel = "management.harvesterhci.io/job-type"
	nodeLabel = "management.harvesterhci.io/node"
)

// Script makes the stand-ins fail or wait. With the zero value, everything succeeds at once.
type Script struct {
	// Jobs gives each Job's outcome. The key is "TYPE NODE", or "TYPE" for any node.
	Jobs    map[string]Fate
	Kubelet func(node string) Kubelet
	// Refuse returns the status with which to refuse a request, or zero.
	Refuse func(*http.Request) int
	// ImportStatus replaces the status that the importer gives an image, as YAML.
	ImportStatus string
	// HoldRepo keeps the repo's pods from starting. HoldReboot keeps nodes from coming back
	// after a reboot. HoldLastUncordon keeps Rancher from finishing with its last node.
	HoldRepo, HoldReboot, HoldLastUncordon bool
	// DrainError makes every drain fail.
	DrainError string
}

// Observed is what the stand-ins have seen.
type Observed struct {
	// Jobs holds every Job in the order of starting, and Repo the last Deployment.
	Jobs []*batchv1.Job
	Repo *appsv1.Deployment
	// Image is the last VirtualMachineImage.
	Image *unstructured.Unstructured
	// Drained lists the nodes that Rancher restarted after both hooks, and Undrained those
	// that it restarted without them.
	Drained, Undrained []string
	Requests           int
	// PhaseDelay is the total time that the manager took to change phases. Each change is timed
	// from the previous change or from the stand-ins' last write, whichever was later.
	PhaseDelay time.Duration

	logs      map[string]string
	phase     upgradeplan.Phase
	lastEvent time.Time
}

// Ran lists the Jobs as "TYPE NODE", or as "TYPE" for those on no node.
func (o Observed) Ran() []string {
	var names []string
	for _, job := range o.Jobs {
		names = append(names, jobKey(job))
	}
	return names
}

// Job returns the last Job by the name that Ran gives it, or nil.
func (o Observed) Job(key string) *batchv1.Job {
	for _, job := range slices.Backward(o.Jobs) {
		if jobKey(job) == key {
			return job
		}
	}
	return nil
}

// Follow replaces the script.
func (c *Cluster) Follow(script Script) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.script = script
}

func (c *Cluster) currentScript() Script {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.script
}

// Observed returns what the stand-ins have seen so far.
func (c *Cluster) Observed() Observed {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.observed
}

func (c *Cluster) observe(change func(*Observed)) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	change(&c.observed)
}

// standIns holds the state of the stand-ins, which run in turn whenever an object changes.
type standIns struct {
	*Cluster
	cache cache.Cache
	// jobs holds the pod and the outcome of each Job that has started.
	jobs    map[types.UID]startedJob
	repo    *repoProcess
	planner *standin.Planner
	// rebooting lists the nodes whose OS upgrade has ended and that have not come back yet.
	rebooting []string
}

// Animate runs the stand-ins until the test ends.
func (c *Cluster) Animate() {
	c.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	objects, err := cache.New(shared.AdminConfig, cache.Options{DefaultUnsafeDisableDeepCopy: new(true)})
	require.NoError(c.t, err)
	w := &standIns{Cluster: c, cache: objects, jobs: map[types.UID]startedJob{}, planner: newPlanner(c, objects)}
	c.observe(func(o *Observed) { o.logs = map[string]string{} })
	changed := make(chan struct{}, 1)
	notify := func(object any) {
		w.timePhase(object)
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	for _, kind := range []client.Object{
		&batchv1.Job{}, &appsv1.Deployment{}, &corev1.Secret{}, &upgradeplan.UpgradePlan{}, c.Object(Provisioning), c.Object(imageKind),
	} {
		informer, err := objects.GetInformer(ctx, kind)
		require.NoError(c.t, err)
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, object any) { notify(object) }})
		require.NoError(c.t, err)
	}
	go objects.Start(ctx) //nolint:errcheck // It fails only when started twice.
	require.True(c.t, objects.WaitForCacheSync(ctx))

	done := make(chan struct{})
	go func() {
		defer close(done)
		defer w.stopRepo()
		for ctx.Err() == nil {
			if err := errors.Join(w.runImporter(ctx), w.runRepo(ctx), w.runJobs(ctx), w.runPlanner(ctx)); err != nil && ctx.Err() == nil {
				c.t.Logf("a stand-in will retry: %v", err)
			}
			select {
			case <-changed:
			case <-time.After(pollInterval):
			}
		}
	}()
	c.t.Cleanup(func() {
		cancel()
		<-done
	})
}

func (w *standIns) timePhase(object any) {
	plan, isPlan := object.(*upgradeplan.UpgradePlan)
	w.observe(func(o *Observed) {
		if !isPlan || plan.Status.CurrentPhase == o.phase && !o.lastEvent.IsZero() {
			return
		}
		if !o.lastEvent.IsZero() {
			o.PhaseDelay += time.Since(o.lastEvent)
		}
		o.phase, o.lastEvent = plan.Status.CurrentPhase, time.Now()
	})
}

// recordWrite notes the time of a stand-in's write for PhaseDelay, and returns the write's error.
func (w *standIns) recordWrite(err error) error {
	w.observe(func(o *Observed) { o.lastEvent = time.Now() })
	return err
}

func (w *standIns) apply(ctx context.Context, manifest string) error {
	objects, err := standin.Parse(manifest)
	for _, object := range objects {
		err = errors.Join(err, standin.Apply(ctx, w.Client, object))
	}
	return w.recordWrite(err)
}
