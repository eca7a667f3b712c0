package repo

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// Select returns the sorted full names that patterns choose, and a catalog of just the archives
// that hold them, so that no other is indexed. With no pattern it chooses all. A pattern is a
// name as docker takes it or a path without its host; without a tag it means every tag, and *
// stands for any text. One that matches nothing is an ErrUnknown. Select waits for no index, so
// it sees the names in the image lists.
func (c *Catalog) Select(patterns ...string) (*Catalog, []string, error) {
	var all, chosen []string
	for _, a := range c.archives {
		all = append(all, a.Images...)
	}
	if len(patterns) == 0 {
		chosen = all
	}
	for _, pattern := range patterns {
		matches := matching(all, pattern)
		if len(matches) == 0 {
			return nil, nil, fmt.Errorf("image %s: %w", pattern, ErrUnknown)
		}
		chosen = append(chosen, matches...)
	}
	chosen = sortedSet(chosen)
	holders := c.filter(func(a *archive) bool { return slices.ContainsFunc(chosen, a.names.Load().hasName) })
	return &Catalog{indexer: c.indexer, archives: holders}, chosen, nil
}

func matching(names []string, pattern string) (matches []string) {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?"))
	expression := regexp.MustCompile("^" + strings.ReplaceAll(quoted, `\*`, ".*") + "$")
	for _, name := range names {
		repository, _ := metadata.SplitName(name)
		for _, full := range []string{name, repository} {
			_, path, _ := strings.Cut(full, "/")
			spellings := []string{full, path}
			if short, official := strings.CutPrefix(full, dockerHub+"/library/"); official {
				spellings = append(spellings, short, dockerHub+"/"+short)
			}
			if slices.ContainsFunc(spellings, expression.MatchString) {
				matches = append(matches, name)
			}
		}
	}
	return matches
}
