package record

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/redact"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const (
	// flushPatience is how long the deletion of Jobs waits for a log that cannot be saved. A dead
	// node must not keep a plan from ending.
	flushPatience = 30 * time.Second
	// logBudget is how long one reconcile may go on starting to read logs.
	logBudget = 5 * time.Second
	// A log that could not be read is asked for again after a delay that doubles between these two.
	minLogDelay = 2 * time.Second
	maxLogDelay = 5 * time.Minute
	vmInterval  = 10 * time.Second
)

// Recorder keeps the record of one plan. It never fails the plan: what it cannot write stays in
// memory for the next call. It is not safe for concurrent use.
type Recorder struct {
	// Client talks to the API server directly, and Core is a client of its core API group.
	Client client.Client
	Cache  client.Reader
	Core   rest.Interface
	// Manager is the manager's own image.
	Manager string

	record  *Record
	unsaved bool
	// unread counts the logs of existing pods that are not stored.
	unread int
	// postponed holds the pods whose log could not be read or stored.
	postponed  map[types.UID]backoff
	vmsChecked time.Time
	// flushed is the end of the last Flush, and progressed is when its patience last began anew.
	flushed, progressed time.Time
}

type backoff struct {
	delay time.Duration
	until time.Time
}

// Observe records what has happened since the last call. Call it before acting on the plan. It
// reports whether it should be called again soon, even if nothing changes.
func (r *Recorder) Observe(ctx context.Context, plan *upgradeplan.UpgradePlan) (again bool) {
	if err := r.observe(ctx, plan, r.Cache, labels.Nothing()); err != nil {
		log.FromContext(ctx).Error(err, "could not keep the plan's record")
		return true
	}
	return r.unread > 0 || r.awaitsVMs(plan)
}

// Flush saves all that the plan's Jobs and pods can tell, so that they may be deleted. Of the pods
// that still run, it saves the logs of those that the caller is about to stop. It returns a Waiting
// while that fails, and nil once it has made no progress for flushPatience.
func (r *Recorder) Flush(ctx context.Context, plan *upgradeplan.UpgradePlan, stopping labels.Selector) error {
	if newOccasion := time.Since(r.flushed) > 2*flushPatience; newOccasion {
		r.progressed, r.postponed = time.Now(), nil
	}
	r.unsaved, r.vmsChecked = true, time.Time{}
	// The cache can show a Job as finished before it has the pod's last status.
	err := r.observe(ctx, plan, r.Client, stopping)
	r.flushed = time.Now()
	switch {
	case err == nil && r.unread == 0:
		r.progressed = r.flushed
		return nil
	case time.Since(r.progressed) > flushPatience:
		log.FromContext(ctx).Error(err, "going on without the whole record", "unreadLogs", r.unread)
		return nil
	case err != nil:
		return planstate.WaitFor("the plan's record to be saved: %v", err)
	}
	return planstate.WaitFor("the logs of failed pods to be saved, with %d left", r.unread)
}

// SetChecks records the checks with which the plan starts.
func (r *Recorder) SetChecks(ctx context.Context, plan *upgradeplan.UpgradePlan, checks []preflight.Check) {
	if r.record == nil {
		return // Observe has just logged why.
	}
	sameResult := func(a, b preflight.Check) bool { return a.ID == b.ID && a.Result == b.Result }
	if slices.EqualFunc(r.record.Checks, checks, sameResult) {
		return
	}
	r.record.Checks, r.unsaved = nil, true
	for _, check := range checks {
		// The message names the first objects at fault. The whole list grows with the cluster.
		r.record.Checks = append(r.record.Checks, preflight.Check{
			ID: check.ID, Result: check.Result, Message: clean(check.Message, maxMessageBytes), Next: clean(check.Next, maxMessageBytes),
		})
	}
	r.Observe(ctx, plan)
}

func (r *Recorder) observe(ctx context.Context, plan *upgradeplan.UpgradePlan, workReader client.Reader, stopping labels.Selector) error {
	if err := r.open(ctx, plan); err != nil || r.record == nil {
		return err
	}
	work, err := ReadWork(ctx, workReader, plan)
	if err != nil {
		return err
	}
	r.note(r.record.ObserveStatus(plan.Status, now()))
	r.note(r.record.ObserveAttempts(work))
	r.note(r.record.observeStopped(work, stopping))
	r.note(reachedMilestone(r.record.Plan, plan))
	// An attempt is saved before its log, so that no log is ever stored that the record cannot find.
	if err := r.save(ctx, plan, work); err != nil {
		return err
	}
	r.storeLogs(ctx, work)
	err = r.observeVMs(ctx, plan)
	return errors.Join(err, r.save(ctx, plan, work))
}

func (r *Recorder) note(changed bool) { r.unsaved = r.unsaved || changed }

// open loads the record, or begins one. A plan that has not started, or that has ended without a
// record, gets none.
func (r *Recorder) open(ctx context.Context, plan *upgradeplan.UpgradePlan) error {
	if r.record != nil || plan.Status.CurrentPhase == "" {
		return nil
	}
	record, err := Load(ctx, r.Client, plan.UID)
	if errors.Is(err, ErrDamaged) {
		log.FromContext(ctx).Error(err, "beginning a new record")
		err = deleteConfigMap(ctx, r.Client, plan.UID, recordName(plan.UID))
	}
	if err != nil {
		return err
	}
	active := plan.Status.HoldsCluster()
	if record == nil && active {
		if err := prune(ctx, r.Client); err != nil {
			log.FromContext(ctx).Error(err, "could not delete the records of old plans")
		}
		record = New(snapshot(plan))
		// What the status shows already happened at a time that nobody noted.
		record.ObserveStatus(plan.Status, time.Time{})
	}
	if active && !slices.Contains(record.Managers, r.Manager) {
		record.Managers, r.unsaved = appendWithin(record, record.Managers, r.Manager, maxManagers), true
	}
	r.record = record
	return nil
}

// reachedMilestone limits the writes that only bring the copy of the plan, and what the Jobs
// tell, up to date. A finished Job stays for a week, so those can wait for the end of a long phase.
func reachedMilestone(saved, plan *upgradeplan.UpgradePlan) bool {
	phase := plan.Status.CurrentPhase
	entered := len(saved.Status.PhaseTransitionTimestamps) != len(plan.Status.PhaseTransitionTimestamps)
	return entered && (phase.Terminal() || phase == upgradeplan.ImagePreloaded) || saved.DeletionTimestamp == nil && plan.DeletionTimestamp != nil
}

func (r *Recorder) save(ctx context.Context, plan *upgradeplan.UpgradePlan, work Work) error {
	if !r.unsaved {
		return nil
	}
	r.record.Plan = snapshot(plan)
	r.record.ObserveJobs(plan.Status, work)
	if err := r.record.ObserveStoppedVMs(ctx, r.Client, plan); err != nil {
		return err
	}
	err := r.record.save(ctx, r.Client)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		// The answer to an earlier write was lost, or another manager has led in between.
		r.record = nil
	}
	r.unsaved = err != nil
	return err
}

// storeLogs starts with the newest log, which is the most likely to explain a failure.
func (r *Recorder) storeLogs(ctx context.Context, work Work) {
	r.unread = 0
	deadline := time.Now().Add(logBudget)
	for i := range slices.Backward(r.record.Attempts) {
		attempt := &r.record.Attempts[i]
		if attempt.Log.State != LogUnread {
			continue
		}
		pod := work.Pod(*attempt)
		if pod == nil {
			continue
		}
		if time.Now().After(deadline) || time.Now().Before(r.postponed[attempt.PodUID].until) {
			r.unread++
			continue
		}
		text, err := ReadPodLog(ctx, r.Core, pod)
		if err == nil {
			err = r.record.storeLog(ctx, r.Client, attempt, text)
		}
		if err != nil {
			r.postpone(attempt, err)
			continue
		}
		r.unsaved, r.progressed = true, time.Now()
	}
}

func (r *Recorder) postpone(attempt *Attempt, cause error) {
	r.unread++
	if attempt.Log.Problem == "" {
		attempt.Log.Problem, r.unsaved = clean(cause.Error(), maxLineBytes), true
	}
	if r.postponed == nil {
		r.postponed = map[types.UID]backoff{}
	}
	delay := min(max(2*r.postponed[attempt.PodUID].delay, minLogDelay), maxLogDelay)
	r.postponed[attempt.PodUID] = backoff{delay: delay, until: time.Now().Add(delay)}
}

func (r *Recorder) awaitsVMs(plan *upgradeplan.UpgradePlan) bool {
	return r.record != nil && plan.Spec.RestoresVMs() &&
		slices.ContainsFunc(slices.Collect(maps.Values(r.record.Nodes)), func(node *Node) bool { return len(node.awaitedVMs()) > 0 })
}

func (r *Recorder) observeVMs(ctx context.Context, plan *upgradeplan.UpgradePlan) error {
	if !r.awaitsVMs(plan) || time.Since(r.vmsChecked) < vmInterval {
		return nil
	}
	r.vmsChecked = time.Now()
	changed, err := r.record.observeRestoredVMs(ctx, r.Client)
	r.note(changed)
	return err
}

// snapshot copies the plan without credentials, and without the annotations of other programs,
// which can be large. More users may read ConfigMaps than plans.
func snapshot(plan *upgradeplan.UpgradePlan) *upgradeplan.UpgradePlan {
	plan = plan.DeepCopy()
	plan.ManagedFields, plan.ResourceVersion = nil, ""
	maps.DeleteFunc(plan.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, upgradeplan.Prefix) })
	for key, value := range plan.Annotations {
		plan.Annotations[key] = redact.URLs(value)
	}
	status := &plan.Status
	if status.Version != nil {
		status.Version.URL = redact.URLs(status.Version.URL)
	}
	for i := range status.Conditions {
		status.Conditions[i].Message = redact.Text(status.Conditions[i].Message)
	}
	for name, node := range status.NodeUpgradeStatuses {
		node.Message = clean(node.Message, maxMessageBytes)
		status.NodeUpgradeStatuses[name] = node
	}
	return plan
}
