package preflight

import "github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"

// Check is what one check found: its ID and Result, a Message, the Objects at fault with their
// Details, and the Next step. Err is set if a read failed.
type Check = finding.Check

// Result is the outcome of a check.
type Result = finding.Result

const (
	// Pass means that the check read what it needs and found nothing wrong.
	Pass = finding.Pass
	// Warn means that the upgrade can start, but the operator should read the message.
	Warn = finding.Warn
	// Fail means that the upgrade must not start.
	Fail = finding.Fail
	// Skipped means that the check does not apply, was turned off, or could not read what it needs.
	Skipped = finding.Skip
)
