// Package finding holds the outcome of one preflight check.
package finding

import (
	"errors"
	"fmt"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
	// Next is what the operator should do about a warning or a failure, or to let a skipped check run.
	Next string `json:"next,omitempty"`
	// Permission is the right for lack of which the check was skipped, such as
	// "list volumes.longhorn.io in the namespace longhorn-system".
	Permission string `json:"permission,omitempty"`
	// MissingKind is the kind for lack of whose CRD the check was skipped, such as "Volume.longhorn.io".
	MissingKind string `json:"missingKind,omitempty"`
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

// refusal matches the sentence in which the API server says what a user may not do. The Status
// has no field for the verb, the subresource or the namespace.
var refusal = regexp.MustCompile(`cannot (\w+) resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?`)

// Unreadable skips a check whose read failed, and names the permission or the CRD that is missing.
func Unreadable(err error) Check {
	if missing, is := errors.AsType[harvester.NotInstalledError](err); is {
		kind := missing.Kind.String()
		return Check{Result: Skip, Message: "the cluster does not have the kind " + kind, MissingKind: kind}
	}
	check := Check{Result: Skip, Message: err.Error(), Err: err}
	if match := refusal.FindStringSubmatch(err.Error()); match != nil && apierrors.IsForbidden(err) {
		verb, resource, namespace := match[1], schema.GroupResource{Resource: match[2], Group: match[3]}, match[4]
		check.Permission = verb + " " + resource.String()
		if namespace != "" {
			check.Permission += " in the namespace " + namespace
		}
		check.Message = "this user is forbidden to " + check.Permission
		check.Next = "grant that permission; docs/checks.md has the roles"
	}
	return check
}
