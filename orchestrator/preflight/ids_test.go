package preflight

// CheckIDs gives the tests the IDs of the checks in the public groups.
func CheckIDs() []string {
	var ids []string
	for _, check := range checks {
		if check.group >= Health {
			ids = append(ids, check.id)
		}
	}
	return ids
}
