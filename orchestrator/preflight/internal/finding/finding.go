// Package finding holds the outcome of one preflight check.
package finding

import (
	"errors"
	"fmt"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

// Result is the outcome of a check.
type Result string

const (
	// Pass means that the check read what it needs and found nothing wrong.
	Pass Result = "pass"
	// Warn means that the upgrade can start, but the operator should read the message.
	Warn Result = "warn"
	// Fail means that the upgrade must not start.
	Fail Result = "fail"
	// Skip means that the check does not apply, was turned off, or could not read what it needs.
	Skip Result = "skipped"
)

// Check is what one check found.
type Check struct {
	// ID names the check, and stays the same from release to release.
	ID     string `json:"id"`
	Result Result `json:"result"`
	// Message says what was looked at, what is wrong, or why the check was skipped. It names at
	// most ten objects.
	Message string `json:"message"`
	// Objects names every object at fault.
	Objects []string `json:"objects,omitempty"`
	// Details has a sentence for each of Objects, if their faults differ.
	Details []string `json:"details,omitempty"`
	// Next is what the operator should do about a warning or a failure.
	Next string `json:"next,omitempty"`
	// Err is the failed read that caused the check to be skipped. A later run may get past it.
	// It is nil when the cluster does not have the kind that the check reads.
	Err error `json:"-"`
}

// String returns the message, followed by the next step if there is one.
func (c Check) String() string {
	if c.Next == "" {
		return c.Message
	}
	return c.Message + "; " + c.Next
}

// Warned says what the operator should know before the upgrade, and what to do about it.
func Warned(message, next string, objects ...string) Check {
	return Check{Result: Warn, Message: message, Next: next, Objects: objects}
}

// Passed says what a check looked at.
func Passed(format string, args ...any) Check {
	return Check{Result: Pass, Message: fmt.Sprintf(format, args...)}
}

// Failed says what is wrong, and what to do about it.
func Failed(message, next string, objects ...string) Check {
	return Check{Result: Fail, Message: message, Next: next, Objects: objects}
}

// Skipped says why a check does not apply.
func Skipped(reason string) Check { return Check{Result: Skip, Message: reason} }

// Unreadable skips a check whose read failed.
func Unreadable(err error) Check {
	if errors.Is(err, harvester.ErrNotInstalled) {
		return Skipped(err.Error())
	}
	return Check{Result: Skip, Message: err.Error(), Err: err}
}
