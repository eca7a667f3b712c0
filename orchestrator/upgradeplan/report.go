package upgradeplan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Outcome says in one word where a plan stands.
type Outcome string

// The outcomes of a plan.
const (
	OutcomePending   Outcome = "pending"
	OutcomeRunning   Outcome = "running"
	OutcomeSucceeded Outcome = "succeeded"
	OutcomeFailed    Outcome = "failed"
	// OutcomeHalted is a failure in the middle of the node roll, which can be resumed.
	OutcomeHalted  Outcome = "halted"
	OutcomeAborted Outcome = "aborted"
	// OutcomeUnknown is a plan that was deleted without its manager seeing that.
	OutcomeUnknown Outcome = "unknown"
)

// Report is the record of one upgrade. A zero time and a nil number are left out of its JSON:
// they have not happened yet or were not recorded, and NotRecorded says which were not.
type Report struct {
	Plan    string    `json:"plan"`
	UID     types.UID `json:"uid"`
	Outcome Outcome   `json:"outcome"`
	Phase   Phase     `json:"phase"`
	// Deleted reports that only the plan's record is left.
	Deleted    bool   `json:"deleted,omitempty"`
	WaitingFor string `json:"waitingFor,omitempty"`
	Failure    string `json:"failure,omitempty"`
	// Notes say what the plan had to leave undone.
	Notes []string `json:"notes,omitempty"`
	Interval

	From         string           `json:"from,omitempty"`
	To           string           `json:"to,omitempty"`
	Release      *ReleaseMetadata `json:"release,omitempty"`
	ISO          ISOReport        `json:"iso"`
	Payload      Payload          `json:"payload,omitempty"`
	PayloadImage string           `json:"payloadImage,omitempty"`
	// Managers lists the images of the managers that kept the record.
	Managers []string `json:"managers,omitempty"`

	Checks []CheckReport `json:"checks"`
	Stages []StageReport `json:"phases"`
	Nodes  []NodeReport  `json:"nodes"`
	// BytesLoaded and BytesFreed add up the nodes that have a figure.
	BytesLoaded *int64     `json:"bytesLoaded,omitempty"`
	BytesFreed  *int64     `json:"bytesFreed,omitempty"`
	VMs         []VMReport `json:"vms"`
	// History lists each retry, pause and failure, the oldest first.
	History     []Incident `json:"history"`
	NotRecorded []string   `json:"notRecorded"`
	// Namesakes lists the UIDs of the other recorded plans that had this name.
	Namesakes []types.UID `json:"namesakes,omitempty"`
}

// Interval is the time that something took, or has taken so far.
type Interval struct {
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Seconds *int64    `json:"seconds,omitempty"`
}

// ISOReport says which ISO was used.
type ISOReport struct {
	// URL has no credentials. Image is set instead for an ISO that the user supplied.
	URL   string `json:"url,omitempty"`
	Image string `json:"image,omitempty"`
	Bytes int64  `json:"bytes,omitempty"`
	// ExpectedSHA512 is the sum that the Version gave, and SHA512 that of the bytes that were accepted.
	ExpectedSHA512 string `json:"expectedSHA512,omitempty"`
	SHA512         string `json:"sha512,omitempty"`
}

// CheckReport is a check of package preflight, as it stood when the plan started.
type CheckReport struct {
	ID      string `json:"id"`
	Result  string `json:"result"`
	Message string `json:"message"`
}

// StageReport is a Stage with its times. Seconds leaves out the time between a failure and a resume.
type StageReport struct {
	Name  string     `json:"name"`
	State StageState `json:"state"`
	Interval
}

// NodeReport is one node.
type NodeReport struct {
	Name string `json:"name"`
	NodeStatus
	Preload Interval `json:"preload,omitzero"`
	// Upgrade lasts from the start of the node's first script until it is ready with the new
	// operating system. It includes any halt, and has the next four as its parts. Of a script
	// that was resumed, they count the last Job.
	Upgrade Interval `json:"upgrade,omitzero"`
	// PreDrain is the only script of a single node.
	PreDrain    Interval `json:"preDrain,omitzero"`
	Drain       Interval `json:"drain,omitzero"`
	PostDrain   Interval `json:"postDrain,omitzero"`
	Reboot      Interval `json:"reboot,omitzero"`
	Cleanup     Interval `json:"cleanup,omitzero"`
	BytesLoaded *int64   `json:"bytesLoaded,omitempty"`
	BytesFreed  *int64   `json:"bytesFreed,omitempty"`
}

// VMReport is a VM that the payload stopped because it cannot migrate.
type VMReport struct {
	// Name is "namespace/name".
	Name string `json:"name"`
	Node string `json:"node"`
	// Restored reports that the VM was seen to run after its node's upgrade: at SeenRunning, or
	// else when the report was made.
	Restored    bool      `json:"restored"`
	SeenRunning time.Time `json:"seenRunning,omitzero"`
}

// IncidentKind says what an Incident is.
type IncidentKind string

// The kinds of Incident.
const (
	// IncidentAttemptFailed is a pod that failed. Its Job tries again until it has no retries left.
	IncidentAttemptFailed IncidentKind = "attempt-failed"
	// IncidentAttemptStopped is a pod that still ran when the controller deleted its Job.
	IncidentAttemptStopped IncidentKind = "attempt-stopped"
	// IncidentError is an error that the controller retried.
	IncidentError    IncidentKind = "error"
	IncidentFailed   IncidentKind = "failed"
	IncidentResumed  IncidentKind = "resumed"
	IncidentPaused   IncidentKind = "paused"
	IncidentReleased IncidentKind = "released"
	IncidentAborted  IncidentKind = "aborted"
)

// Incident is a retry, a pause or a failure.
type Incident struct {
	Time    time.Time    `json:"time,omitzero"`
	Kind    IncidentKind `json:"kind"`
	Node    string       `json:"node,omitempty"`
	Message string       `json:"message,omitempty"`
	// Job, Pod and Log are set for an attempt. Log is "whole" or "cut" if its log is kept,
	// and else "unread" or "dropped".
	Job string `json:"job,omitempty"`
	Pod string `json:"pod,omitempty"`
	Log string `json:"log,omitempty"`
}
