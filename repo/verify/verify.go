// Package verify checks a Harvester ISO in one pass: its checksum, every archive, every blob,
// every listed image, and that the lists agree.
package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalog"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
)

// NotAuthenticated is what a report says when it had no sum to compare with.
const NotAuthenticated = "No checksum was given, so authenticity was not checked; pass --sha512 with the published sum."

const (
	adviceDownload = "Download the ISO again and verify it with its published SHA-512."
	adviceMismatch = "Check that the sum is this ISO's, then download it again."
	adviceRebuild  = "The checksum matches, so the ISO was built this way: use another build, and tell whoever made this one."
)

// Options configures Source. The zero value checks everything but authenticity.
type Options struct {
	// SHA512 is the ISO's published sum, in hex.
	SHA512 string
	// ChecksumOnly hashes the ISO and looks at nothing inside it.
	ChecksumOnly bool
	// Progress, if not nil, is told the bytes read so far and in all.
	Progress func(done, total int64)
}

// Source checks an ISO or an unpacked one, and reports every fault that it finds. An error
// means that the check could not be made, and says nothing about the ISO.
func Source(ctx context.Context, source *isotool.Source, opts Options) (api.VerifyReport, error) {
	if source.IsDir() && (opts.SHA512 != "" || opts.ChecksumOnly) {
		return api.VerifyReport{}, fmt.Errorf("%s: %w, so it has no checksum", source.Name(), isotool.ErrNoImage)
	}
	c := &checker{source: source, lists: map[string][]string{}, audits: map[string]audit{}}
	c.report.Faults, c.report.Warnings = []api.Finding{}, []api.Finding{}
	var archives []string
	if !opts.ChecksumOnly {
		archives = c.readMetadata()
	}
	if c.err != nil {
		return api.VerifyReport{}, c.err
	}
	var mu sync.Mutex
	sum, err := source.HashAndVisit(ctx, isotool.VisitOptions{
		SHA512: opts.SHA512, Files: archives, Progress: opts.Progress,
		Visit: func(name string, content io.Reader) {
			findings, err := catalog.Audit(ctx, content, c.bundle.Architecture())
			mu.Lock()
			defer mu.Unlock()
			c.audits[name] = audit{findings, err}
		},
	})
	mismatch, mismatched := errors.AsType[*isotool.MismatchError](err)
	if err != nil && !mismatched {
		return api.VerifyReport{}, err
	}
	if err := ctx.Err(); err != nil {
		return api.VerifyReport{}, err
	}
	c.judgeChecksum(strings.ToLower(opts.SHA512), sum)
	if mismatched {
		c.report.Checksum.Unpadded = mismatch.Unpadded
	}
	c.judgeArchives()
	return c.finish(), nil
}

type audit struct {
	catalog.Findings
	err error
}

type checker struct {
	source *isotool.Source
	bundle metadata.Bundle
	// lists holds the image lists that could be read, by path.
	lists  map[string][]string
	audits map[string]audit
	report api.VerifyReport
	// err is a failure to read the source.
	err error
}

func (c *checker) fault(file, image, problem string) {
	c.report.Faults = append(c.report.Faults, api.Finding{File: file, Image: image, Problem: problem})
}

func (c *checker) warn(file, image, problem, advice string) {
	c.report.Warnings = append(c.report.Warnings, api.Finding{File: file, Image: image, Problem: problem, Advice: advice})
}

func (c *checker) judgeChecksum(want string, sum isotool.Sum) {
	checksum := api.ChecksumReport{Expected: want, Actual: sum.Hex, Size: sum.Length, Validator: c.source.Validator()}
	switch want {
	case "":
		checksum.Message = NotAuthenticated
	case sum.Hex:
		checksum.Matched, checksum.Message = true, "The checksum matches."
	default:
		checksum.Message = fmt.Sprintf("SHA-512 mismatch: expected %s, got %s", want, sum.Hex)
		mismatch := api.Finding{File: c.source.Name(), Problem: checksum.Message, Advice: adviceForCopy(c.source.Name(), adviceMismatch)}
		c.report.Faults = slices.Insert(c.report.Faults, 0, mismatch)
	}
	c.report.Checksum = checksum
}

func (c *checker) judgeArchives() {
	ids := map[string]digest.Digest{}
	for _, entry := range c.bundle.Entries {
		result, read := c.audits[entry.Archive]
		if !read {
			continue
		}
		c.report.Archives++
		c.report.Blobs += result.Blobs
		if result.err != nil {
			c.unreadable(entry, result.err)
			continue
		}
		c.judgeImages(entry, result.Findings)
		for _, name := range slices.Sorted(maps.Keys(result.Whole)) {
			if other, seen := ids[name]; seen && other != result.Whole[name] {
				c.warn(entry.Archive, name, "another archive holds different content under this name", "A node keeps the one that it loads last.")
			}
			ids[name] = result.Whole[name]
		}
	}
	c.report.Images = len(ids)
}

func (c *checker) unreadable(entry metadata.BundleEntry, err error) {
	problem := err.Error()
	if !errors.Is(err, scan.ErrUnsupported) {
		problem = "it is damaged: " + problem
	}
	if listed := len(c.lists[entry.List]); listed > 0 {
		problem += fmt.Sprintf(" (images hit: all %d in %s)", listed, entry.List)
	}
	c.fault(entry.Archive, "", problem)
}

func (c *checker) judgeImages(entry metadata.BundleEntry, found catalog.Findings) {
	for _, name := range slices.Sorted(maps.Keys(found.Broken)) {
		c.fault(entry.Archive, name, found.Broken[name])
	}
	told := slices.Collect(maps.Values(found.Broken))
	for _, problem := range found.Faults {
		if !slices.Contains(told, problem) {
			c.fault(entry.Archive, "", problem)
		}
	}
	for _, id := range found.Unnamed {
		c.warn(entry.Archive, "", "the image "+id.String()+" has no name", "It was not checked, and is neither served nor preloaded.")
	}
	listed, haveList := c.lists[entry.List]
	for _, name := range listed {
		if found.Whole[name] == "" && found.Broken[name] == "" {
			c.fault(entry.Archive, name, entry.List+" names this image, but the archive lacks it")
		}
	}
	if !haveList {
		return
	}
	for _, name := range without(slices.Sorted(maps.Keys(found.Whole)), listed) {
		c.warn(entry.Archive, name, entry.List+" does not name this image", "Harvester loads it only if a listed one is missing too, and never cleans it up.")
	}
}

// finish fills in the advice, which depends on whether the copy or the build is at fault.
func (c *checker) finish() api.VerifyReport {
	advice := adviceForCopy(c.source.Name(), adviceDownload)
	if c.report.Checksum.Matched {
		advice = adviceRebuild
	}
	for i := range c.report.Faults {
		if c.report.Faults[i].Advice == "" {
			c.report.Faults[i].Advice = advice
		}
	}
	c.report.OK = len(c.report.Faults) == 0
	return c.report
}

// without returns the names that are not among others.
func without(names, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(others, name)
		return found
	})
}
