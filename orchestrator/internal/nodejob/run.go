package nodejob

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
)

const (
	pollInterval = time.Second
	// surveyInterval is the time between two looks at the nodes and the task's guard.
	surveyInterval = 10 * time.Second
	// startDeadline is how long a pod may take to start.
	startDeadline = 3 * time.Minute
	// outagePatience is how long the API server may fail to answer before a task is given up.
	outagePatience = 2 * time.Minute
)

// Run runs the task, and returns a result for each of its nodes, in their order. A node that fails
// does not stop the others. The error is about the task as a whole; it comes with the results so
// far, and with an error in each of the rest. Run removes all that it made before it returns.
func (r Runner) Run(ctx context.Context, task Task) ([]Result, error) {
	b := &batch{Runner: r, task: task, id: rand.String(5)}
	for _, node := range task.Nodes {
		b.nodes = append(b.nodes, &nodeRun{node: node})
	}
	err := b.prepare(ctx)
	if err == nil {
		err = wait.PollUntilContextCancel(ctx, pollInterval, true, b.step)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if b.created > 0 {
		err = errors.Join(err, sweep(ctx, r.Client, b.selector()))
	}
	results := make([]Result, len(b.nodes))
	for i, n := range b.nodes {
		results[i] = Result{Node: n.node.Name, ExitCode: NotRun, Err: errors.New("the run ended before this node was done")}
		if n.result != nil {
			results[i] = *n.result
		}
	}
	return results, err
}

// batch is the state of one Run.
type batch struct {
	Runner
	task  Task
	id    string
	nodes []*nodeRun

	programs   map[string]program
	secretData map[string][]byte
	jobs       jobs.Runner
	progress   jobs.Progress
	// created counts the Jobs that this batch has tried to create.
	created                int
	lastAnswer, lastSurvey time.Time
}

// nodeRun is one node's part in a batch.
type nodeRun struct {
	node corev1.Node
	// images holds the images that are left to try. The node's Job has the first.
	images []string
	// job is empty while the node waits for its turn.
	job               string
	started, extended time.Time
	activity          string
	// result is nil until the node is done.
	result *Result
}

func (b *batch) selector() client.MatchingLabels { return client.MatchingLabels{labelRun: b.id} }

func (b *batch) prepare(ctx context.Context) (err error) {
	if b.programs, err = b.Mirror.programs(ctx); err != nil {
		return err
	}
	if b.secretData, err = b.Mirror.secretData(); err != nil {
		return err
	}
	b.addFiles(b.task.Files)
	running, err := runningImages(ctx, b.Client)
	if err != nil {
		return err
	}
	for _, n := range b.nodes {
		n.images = imagesToBorrow(&n.node, running[n.node.Name])
	}
	b.jobs = jobs.Runner{Client: b.Client, Namespace: harvester.Namespace, StartDeadline: startDeadline}
	b.progress.Logs = func(ctx context.Context, pod *corev1.Pod, _ string, lines int64) string {
		return b.readLog(ctx, pod, lines)
	}
	b.lastAnswer = time.Now()
	return nil
}

func (b *batch) addFiles(files map[string][]byte) {
	for name, content := range files {
		b.secretData[filePrefix+name] = content
	}
}

// step looks at the running Jobs and starts further ones. It reports whether every node is done.
func (b *batch) step(ctx context.Context) (bool, error) {
	// A request to an API server that has gone silent must not hang the run.
	ctx, cancel := context.WithTimeout(ctx, outagePatience)
	defer cancel()
	var runs map[string]jobs.Run
	refusal, err := b.survey(ctx)
	if refusal != nil {
		return false, refusal
	}
	if err == nil {
		runs, err = b.jobs.List(ctx, b.selector())
	}
	if err != nil {
		if b.created == 0 || time.Since(b.lastAnswer) > outagePatience {
			return false, err
		}
		return false, nil
	}
	b.lastAnswer = time.Now()
	b.follow(ctx, runs)
	if err := b.startWaiting(ctx); err != nil {
		return false, err
	}
	return !slices.ContainsFunc(b.nodes, func(n *nodeRun) bool { return n.result == nil }), nil
}

func (b *batch) running() []*nodeRun {
	return slices.DeleteFunc(slices.Clone(b.nodes), func(n *nodeRun) bool { return n.result != nil || n.job == "" })
}

// survey asks the task's guard, and refreshes what is known of the nodes.
func (b *batch) survey(ctx context.Context) (refusal, err error) {
	if time.Since(b.lastSurvey) < surveyInterval {
		return nil, nil
	}
	if b.task.Guard != nil {
		if refusal, err := b.task.Guard(ctx); refusal != nil || err != nil {
			return refusal, err
		}
	}
	nodes, err := harvester.ListNodes(ctx, b.Client)
	if err != nil {
		return nil, err
	}
	names := nodes.Names()
	for _, n := range b.nodes {
		// A node that has left the cluster has no condition, and so is not Ready.
		n.node.Status.Conditions = nil
		if i := slices.Index(names, n.node.Name); i >= 0 {
			n.node = nodes[i]
		}
	}
	b.lastSurvey = time.Now()
	return nil, nil
}

func (b *batch) tell(n *nodeRun, activity string) {
	if b.task.OnProgress != nil && activity != n.activity {
		n.activity = activity
		b.task.OnProgress(n.node.Name, activity)
	}
}

func (b *batch) finish(n *nodeRun, result Result) {
	result.Node = n.node.Name
	n.result = &result
	if b.task.OnResult != nil {
		b.task.OnResult(result)
	}
}

func notRun(format string, args ...any) Result {
	return Result{ExitCode: NotRun, Err: fmt.Errorf(format, args...)}
}
