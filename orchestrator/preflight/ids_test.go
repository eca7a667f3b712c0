package preflight

// CheckIDs gives the tests the ID of every check.
func CheckIDs() []string {
	var ids []string
	for _, check := range checks {
		ids = append(ids, check.id)
	}
	return ids
}
