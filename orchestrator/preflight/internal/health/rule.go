package health

import (
	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// rule is a check that judges each object of a list on its own.
type rule[T any] struct {
	// noun is what one object is called, such as "node".
	noun    string
	name    func(T) string
	atFault func(T) bool
	// why, if set, describes the fault of one object, in words that follow its name.
	why func(T) string
	// tolerable, if set, selects the objects whose fault deserves only a warning.
	tolerable func(T) bool
	// good says what holds of the objects if none is at fault, as in "each is Ready".
	good string
	// problem comes before the names of the objects at fault, and next after them.
	problem, next string
}

// apply judges the outcome of reading a list.
func (r rule[T]) apply(objects []T, err error) finding.Check {
	if err != nil {
		return finding.Unreadable(err)
	}
	check := finding.Check{Result: finding.Warn, Next: r.next}
	for _, object := range objects {
		if !r.atFault(object) {
			continue
		}
		check.Objects = append(check.Objects, r.name(object))
		if r.why != nil {
			check.Details = append(check.Details, r.name(object)+" "+r.why(object))
		}
		if r.tolerable == nil || !r.tolerable(object) {
			check.Result = finding.Fail
		}
	}
	switch {
	case len(objects) == 0:
		return finding.Passed("the cluster has no %s", r.noun)
	case len(check.Objects) == 0:
		return finding.Passed("checked %s: %s", english.Plural(len(objects), r.noun, ""), r.good)
	}
	check.Message = r.problem + ": " + namelist.Join(check.Objects)
	return check
}

// always is the tolerable of a rule that only warns.
func always[T any](T) bool { return true }
