package preflight

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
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
	// Skipped means that the check does not apply, was turned off, or could not read what it needs.
	Skipped Result = "skipped"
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

func passed(format string, args ...any) Check {
	return Check{Result: Pass, Message: fmt.Sprintf(format, args...)}
}

func failed(message, next string, objects ...string) Check {
	return Check{Result: Fail, Message: message, Next: next, Objects: objects}
}

func skipped(reason string) Check { return Check{Result: Skipped, Message: reason} }

// unreadable skips a check whose read failed.
func unreadable(err error) Check {
	if errors.Is(err, harvester.ErrNotInstalled) {
		return skipped(err.Error())
	}
	return Check{Result: Skipped, Message: err.Error(), Err: err}
}

// rule is a check that judges each object of a list on its own.
type rule[T any] struct {
	// noun is what one object is called, such as "node".
	noun    string
	name    func(T) string
	atFault func(T) bool
	// problem comes before the names of the objects at fault, and next after them.
	problem, next string
}

// apply judges the outcome of reading a list.
func (r rule[T]) apply(objects []T, err error) Check {
	if err != nil {
		return unreadable(err)
	}
	var names []string
	for _, object := range objects {
		if r.atFault(object) {
			names = append(names, r.name(object))
		}
	}
	if len(names) > 0 {
		return failed(r.problem+": "+namelist.Join(names), r.next, names...)
	}
	return passed("checked %s", english.Plural(len(objects), r.noun, ""))
}
