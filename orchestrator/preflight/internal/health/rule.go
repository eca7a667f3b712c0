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
	// problem comes before the names of the objects at fault, and next after them.
	problem, next string
}

// apply judges the outcome of reading a list.
func (r rule[T]) apply(objects []T, err error) finding.Check {
	if err != nil {
		return finding.Unreadable(err)
	}
	var names []string
	for _, object := range objects {
		if r.atFault(object) {
			names = append(names, r.name(object))
		}
	}
	if len(names) > 0 {
		return finding.Failed(r.problem+": "+namelist.Join(names), r.next, names...)
	}
	return finding.Passed("checked %s", english.Plural(len(objects), r.noun, ""))
}
