package preload

import "slices"

type set[T comparable] map[T]bool

func setOf[T comparable](items []T) set[T] {
	s := make(set[T], len(items))
	for _, item := range items {
		s[item] = true
	}
	return s
}

func (s set[T]) has(item T) bool { return s[item] }

// add reports whether the item is new.
func (s set[T]) add(item T) bool {
	fresh := !s[item]
	s[item] = true
	return fresh
}

// sortedUnique never returns nil, so that JSON shows an empty array.
func sortedUnique(names []string) []string {
	sorted := append([]string{}, names...)
	slices.Sort(sorted)
	return slices.Compact(sorted)
}

// partition returns the names that pass the test and those that do not, as sortedUnique does.
func partition(names []string, test func(string) bool) (pass, fail []string) {
	pass, fail = []string{}, []string{}
	for _, name := range sortedUnique(names) {
		if test(name) {
			pass = append(pass, name)
		} else {
			fail = append(fail, name)
		}
	}
	return pass, fail
}
