package preflight

import "slices"

// Verdict sums a Report up.
type Verdict string

const (
	// Go means that no check failed, and that each one which was meant to run could. Some may still
	// have been skipped, so give Report.With(Skipped) along with it.
	Go Verdict = "go"
	// Incomplete means that no check failed, but some could not read what they need.
	Incomplete Verdict = "incomplete"
	// NoGo means that a check failed.
	NoGo Verdict = "no-go"
)

// With returns the checks that have the given result.
func (r Report) With(result Result) []Check {
	return slices.DeleteFunc(slices.Clone(r.Checks), func(check Check) bool { return check.Result != result })
}

func (r Report) verdict() Verdict {
	switch {
	case len(r.With(Fail)) > 0:
		return NoGo
	case slices.ContainsFunc(r.With(Skipped), leavesDoubt):
		return Incomplete
	}
	return Go
}

// leavesDoubt tells a skipped check that could not look from one that does not apply. The version
// and the architecture always apply: without them, nothing says that the cluster may take the release.
func leavesDoubt(check Check) bool {
	return check.Err != nil || check.MissingKind != "" || check.ID == "version" || check.ID == "architecture"
}
