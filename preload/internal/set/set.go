// Package set has the set operations that preload applies to image names and digests.
package set

import "slices"

// Set holds each item once.
type Set[T comparable] map[T]bool

// Of returns the set of the given items.
func Of[T comparable](items []T) Set[T] {
	s := make(Set[T], len(items))
	for _, item := range items {
		s[item] = true
	}
	return s
}

// Has reports whether the item is in the set.
func (s Set[T]) Has(item T) bool { return s[item] }

// Add adds an item and reports whether it is new.
func (s Set[T]) Add(item T) bool {
	isNew := !s[item]
	s[item] = true
	return isNew
}

// SortedUnique returns a sorted copy without duplicates. It never returns nil, so that JSON
// shows an empty array.
func SortedUnique(names []string) []string {
	sorted := append([]string{}, names...)
	slices.Sort(sorted)
	return slices.Compact(sorted)
}

// Partition splits names into those that match and the rest, each as SortedUnique returns them.
func Partition(names []string, matches func(string) bool) (matching, rest []string) {
	matching, rest = []string{}, []string{}
	for _, name := range SortedUnique(names) {
		if matches(name) {
			matching = append(matching, name)
		} else {
			rest = append(rest, name)
		}
	}
	return matching, rest
}
