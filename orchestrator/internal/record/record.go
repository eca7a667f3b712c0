// Package record keeps what an UpgradePlan's status cannot: the checks at its start, each node's
// times and bytes, its failures, pauses and retries, and the logs of its failed pods.
//
// All of it is in ConfigMaps that have no owner, so it needs no field in the CRD and outlives
// the plan. The Recorder derives it from what it sees before the controller acts. A manager
// that is killed therefore leaves its successor the same things to see.
package record

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// These limits bound a record however long a plan keeps failing. The oldest entries go first.
const (
	maxAttempts     = 1500
	maxFailures     = 50
	maxErrors       = 50
	maxPauses       = 500
	maxManagers     = 10
	maxMessageBytes = 1 << 10
	maxLineBytes    = 200
)

// Record is stored as JSON. Its keys must never change, because a new manager continues the
// records of an old one. A zero time or a nil number was not seen.
type Record struct {
	// Plan is a copy without credentials, which stands in for the plan once that is deleted.
	Plan *upgradeplan.UpgradePlan `json:"plan"`
	// Since is the phase that the plan was in when the record began.
	Since upgradeplan.Phase `json:"since"`
	// Managers lists the images of the managers that kept the record.
	Managers []string          `json:"managers,omitempty"`
	Checks   []preflight.Check `json:"checks,omitempty"`
	Nodes    map[string]*Node  `json:"nodes,omitempty"`
	Attempts []Attempt         `json:"attempts,omitempty"`
	// Unseen holds the Jobs that count more failed pods than Attempts has of them.
	Unseen   map[types.UID]string `json:"unseen,omitempty"`
	Failures []Failure            `json:"failures,omitempty"`
	// Errors holds the first error of each stretch in which the controller retried its own work.
	Errors []Error `json:"errors,omitempty"`
	Pauses []Pause `json:"pauses,omitempty"`
	// Dropped counts the entries that were removed to keep the limits.
	Dropped int `json:"dropped,omitempty"`

	// resourceVersion is empty until the record is stored.
	resourceVersion string
}

// Node is what happened on one node.
type Node struct {
	// Jobs holds the latest Job of each type that takes time.
	Jobs map[jobspec.Type]Span `json:"jobs,omitempty"`
	// Started is when the first of the payload's scripts started here.
	Started time.Time `json:"started,omitzero"`
	// Drained is when the first post-drain Job started, which Rancher asks for after RKE2's upgrade.
	Drained time.Time `json:"drained,omitzero"`
	// Upgraded reports that the node is ready with the new operating system.
	Upgraded    bool      `json:"upgraded,omitempty"`
	UpgradedAt  time.Time `json:"upgradedAt,omitzero"`
	BytesLoaded *int64    `json:"bytesLoaded,omitempty"`
	BytesFreed  *int64    `json:"bytesFreed,omitempty"`
	// VMs holds the VMs that the payload stopped, by "namespace/name".
	VMs map[string]VM `json:"vms,omitempty"`
}

// Span is the time of a Job. End is zero until the Job has ended.
type Span struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end,omitzero"`
}

// VM is a VM that was stopped.
type VM struct {
	// SeenRunning is when it was first seen to run again.
	SeenRunning time.Time `json:"seenRunning,omitzero"`
}

// Attempt is a pod of one of the plan's Jobs that failed, or that the controller stopped.
type Attempt struct {
	Job      string    `json:"job"`
	JobUID   types.UID `json:"jobUID"`
	Node     string    `json:"node,omitempty"`
	Pod      string    `json:"pod"`
	PodUID   types.UID `json:"podUID"`
	Ended    time.Time `json:"ended,omitzero"`
	ExitCode int32     `json:"exitCode,omitempty"`
	// Stopped marks a pod that still ran when its Job was about to be deleted. If the pod fails
	// before that is done, the failure is a second Attempt with a log of its own.
	Stopped bool `json:"stopped,omitempty"`
	// Message is the last thing that the pod or its kubelet said.
	Message string `json:"message,omitempty"`
	Log     Log    `json:"log"`
}

// LogState says what became of an Attempt's log.
type LogState string

// The states of a log.
const (
	// LogUnread is a log that only the pod has, if that still exists.
	LogUnread LogState = "unread"
	LogWhole  LogState = "whole"
	// LogCut is a log whose middle was left out.
	LogCut LogState = "cut"
	// LogDropped is a log that made room for later ones.
	LogDropped LogState = "dropped"
)

// Log describes the stored log of an Attempt.
type Log struct {
	State LogState `json:"state"`
	// Bytes is the size of the log on its node, and StoredBytes the compressed size of what is kept.
	Bytes       int64 `json:"bytes,omitempty"`
	StoredBytes int   `json:"storedBytes,omitempty"`
	// Problem says why the log is unread.
	Problem string `json:"problem,omitempty"`
}

// Kept reports whether the log is stored.
func (l Log) Kept() bool { return l.State == LogWhole || l.State == LogCut }

// Failure is one failure of the plan.
type Failure struct {
	// Resumes is how often the plan had been resumed before.
	Resumes int       `json:"resumes"`
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
}

// Error is an error that the controller retried.
type Error struct {
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
}

// Pause is the time for which a node was held.
type Pause struct {
	Node     string    `json:"node"`
	From     time.Time `json:"from,omitzero"`
	Released time.Time `json:"released,omitzero"`
}

// New returns the empty record of a plan.
func New(plan *upgradeplan.UpgradePlan) *Record {
	return &Record{Plan: plan, Since: plan.Status.CurrentPhase}
}

// Stored reports whether the record is in the cluster.
func (r *Record) Stored() bool { return r.resourceVersion != "" }

// node returns the node's entry, which it creates if there is none.
func (r *Record) node(name string) *Node {
	if r.Nodes[name] == nil {
		if r.Nodes == nil {
			r.Nodes = map[string]*Node{}
		}
		r.Nodes[name] = &Node{}
	}
	return r.Nodes[name]
}

// appendWithin adds an entry to one of the record's lists, and drops the oldest of a full list.
func appendWithin[T any](r *Record, list []T, entry T, limit int) []T {
	if len(list) >= limit {
		list = list[1:]
		r.Dropped++
	}
	return append(list, entry)
}

// now has the precision of the times in Kubernetes objects.
func now() time.Time { return time.Now().UTC().Truncate(time.Second) }
