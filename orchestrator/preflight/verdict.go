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
	// Without the version rule, nothing says that this cluster may take this release at all.
	case slices.ContainsFunc(r.With(Skipped), func(check Check) bool { return check.Err != nil || check.ID == "version" }):
		return Incomplete
	}
	return Go
}
