package preflight

import "slices"

// CheckIDs gives the tests the ID of every check.
func CheckIDs() []string {
	var ids []string
	for _, check := range checks {
		ids = append(ids, check.id)
	}
	return ids
}

// GroupOf lets a test of one check leave the other groups out.
func GroupOf(id string) Group {
	return checks[slices.IndexFunc(checks, func(check entry) bool { return check.id == id })].group
}
