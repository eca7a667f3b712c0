package repo

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

const dockerHub = "docker.io"

// nameTable holds the names in one archive: those in its list, and once it is indexed,
// those found in it. It never changes.
type nameTable struct {
	all []string
	// tags is keyed by repository, and repositories by their path without the host.
	tags         map[string][]string
	repositories map[string][]string
}

func newNameTable(names []string) *nameTable {
	table := &nameTable{all: sortedSet(names), tags: map[string][]string{}, repositories: map[string][]string{}}
	for _, name := range table.all {
		repository, tag := metadata.SplitName(name)
		if _, path, _ := strings.Cut(repository, "/"); table.tags[repository] == nil {
			table.repositories[path] = append(table.repositories[path], repository)
		}
		table.tags[repository] = append(table.tags[repository], tag)
	}
	return table
}

func (t *nameTable) hasName(name string) bool {
	_, found := slices.BinarySearch(t.all, name)
	return found
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

// AmbiguousError reports a path that several hosts share, none of them docker.io.
type AmbiguousError struct {
	Path         string
	Repositories []string
}

func (e *AmbiguousError) Error() string {
	return fmt.Sprintf("%s could be %s; ask for it by its full name", e.Path, strings.Join(e.Repositories, " or "))
}

// Repositories returns the sorted full names of the repositories. It waits only for extras,
// and the error is ErrIndexing.
func (c *Catalog) Repositories(ctx context.Context) ([]string, error) {
	if err := c.awaitExtras(ctx); err != nil {
		return nil, err
	}
	var repositories []string
	for _, a := range c.archives {
		repositories = slices.AppendSeq(repositories, maps.Keys(a.names.Load().tags))
	}
	return sortedSet(repositories), nil
}

// Tags returns a repository's tags, sorted. It waits only for extras, and the error is ErrIndexing.
func (c *Catalog) Tags(ctx context.Context, repository string) ([]string, error) {
	if err := c.awaitExtras(ctx); err != nil {
		return nil, err
	}
	var tags []string
	for _, a := range c.archives {
		tags = append(tags, a.names.Load().tags[repository]...)
	}
	return slices.DeleteFunc(sortedSet(tags), func(tag string) bool { return strings.Contains(tag, ":") }), nil // digests
}

// Resolve returns the full name of the repository that a registry client means by name: a
// full name, or a path on the host origin, or, with an empty origin, a path on any host.
// The errors are ErrUnknown, *AmbiguousError and, while extras are being indexed, ErrIndexing.
func (c *Catalog) Resolve(ctx context.Context, name, origin string) (string, error) {
	matches := c.match(name, origin)
	if len(matches) == 0 {
		if err := c.awaitExtras(ctx); err != nil {
			return "", err
		}
		matches = c.match(name, origin)
	}
	switch len(matches) {
	case 0:
		return "", fmt.Errorf("repository %s: %w", strings.TrimPrefix(origin+"/"+name, "/"), ErrUnknown)
	case 1:
		return matches[0], nil
	default:
		return "", &AmbiguousError{Path: name, Repositories: matches}
	}
}

func (c *Catalog) match(name, origin string) []string {
	candidates := []string{origin + "/" + name, name}
	if slices.Contains([]string{"", dockerHub, "index.docker.io", "registry-1.docker.io"}, origin) {
		candidates = []string{name, dockerHub + "/" + name, dockerHub + "/library/" + name}
	}
	for _, candidate := range candidates {
		if len(c.holding(candidate)) > 0 {
			return []string{candidate}
		}
	}
	if origin != "" {
		return nil
	}
	var onOtherHosts []string
	for _, a := range c.archives {
		onOtherHosts = append(onOtherHosts, a.names.Load().repositories[name]...)
	}
	return sortedSet(onOtherHosts)
}

// holding returns the archives that have images of a repository.
func (c *Catalog) holding(repository string) []*archive {
	return c.filter(func(a *archive) bool { return a.names.Load().tags[repository] != nil })
}

// Select returns the sorted full names that patterns choose, and a catalog of just the archives
// that hold them, so that no other is indexed. With no pattern it chooses all. A pattern is a
// name as docker takes it or a path without its host; without a tag it means every tag, and *
// stands for any text. One that matches nothing is an ErrUnknown. Select waits for no index, so
// it sees the names in the image lists, and those of the extras that have been indexed. What is
// chosen from an extra brings its signatures and other referrers along.
func (c *Catalog) Select(patterns ...string) (*Catalog, []string, error) {
	var all, chosen []string
	for _, a := range c.archives {
		if a.Group == GroupExtra {
			all = append(all, a.names.Load().all...)
		}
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
	chosen = c.withAttached(chosen)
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
