package isotool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/diskspace"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
)

const (
	// extractStep is how much is copied between two reports of progress.
	extractStep = 16 << 20
	// partialName is what a file is called until it is whole. The name is fixed so that a rerun
	// removes what a killed run left. It does not extend the file's name, which may be at the limit.
	partialName = ".isotool-partial"
)

// ExtractOptions configures Extract. The zero value extracts everything.
type ExtractOptions struct {
	// Paths limits the work to these files and directories, which keep their place in the tree.
	Paths []string
	// Progress, if not nil, is told the bytes written so far and in all.
	Progress func(done, total int64)
}

// Extracted sums up an extraction.
type Extracted struct {
	Files int   `json:"files"`
	Links int   `json:"links"`
	Bytes int64 `json:"bytes"`
	// Skipped names the devices, pipes, sockets and unreadable links, which are not recreated.
	Skipped []string `json:"skipped"`
}

type extractEntry struct {
	name string
	info fs.FileInfo
}

// isWritten is false for a directory, and for the devices, pipes and sockets that are skipped.
func (e extractEntry) isWritten() bool {
	return e.info.Mode().IsRegular() || e.info.Mode()&fs.ModeSymlink != 0
}

type extraction struct {
	source   *Source
	root     *os.Root
	total    int64
	progress func(done, total int64)
	result   Extracted
}

// Extract copies files, directories and links into dir, which it creates if need be. It checks
// free space first, and never writes outside dir, whatever links the source or dir hold. A file
// appears under its name only when whole. It replaces the files of an earlier extraction, and
// writes nothing if another file or a part of the source is in the way.
func (s *Source) Extract(ctx context.Context, dir string, opts ExtractOptions) (Extracted, error) {
	entries, total, err := s.listForExtraction(opts.Paths)
	if err != nil {
		return Extracted{}, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return Extracted{}, fmt.Errorf("%s: cannot create the directory: %w", dir, readerr.WithoutPath(err))
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Extracted{}, err
	}
	defer root.Close()
	x := &extraction{source: s, root: root, total: total, progress: opts.Progress, result: Extracted{Skipped: []string{}}}
	if err := x.checkReplacements(ctx, entries); err != nil {
		return Extracted{}, err
	}
	if err := diskspace.Require(dir, spaceNeeded(root, entries)); err != nil {
		return Extracted{}, err
	}
	for _, entry := range entries {
		if err := x.place(ctx, entry); err != nil {
			return x.result, fmt.Errorf("extracting %s into %s: %w", entry.name, dir, readerr.WithoutPath(err))
		}
	}
	return x.result, nil
}

// listForExtraction returns each chosen entry once, directories before their content.
func (s *Source) listForExtraction(paths []string) (entries []extractEntry, total int64, err error) {
	if len(paths) == 0 {
		paths = []string{"."}
	}
	seen := map[string]bool{}
	var add func(name string) error
	add = func(name string) error {
		if seen[name] {
			return nil
		}
		seen[name] = true
		info, err := s.Lstat(name)
		if err != nil {
			return err
		}
		entries = append(entries, extractEntry{name, info})
		if info.Mode().IsRegular() {
			total += info.Size()
		}
		if !info.IsDir() {
			return nil
		}
		children, err := s.ReadDir(name)
		for i := 0; err == nil && i < len(children); i++ {
			err = add(path.Join(name, children[i].Name()))
		}
		return err
	}
	for _, name := range paths {
		if err := add(name); err != nil {
			return nil, 0, err
		}
	}
	slices.SortFunc(entries, func(a, b extractEntry) int { return strings.Compare(a.name, b.name) })
	return entries, total, nil
}

// spaceNeeded is the peak of additional disk use, given that each file frees the one it replaces.
func spaceNeeded(root *os.Root, entries []extractEntry) (peak int64) {
	var used int64
	for _, entry := range entries {
		if !entry.info.Mode().IsRegular() {
			continue
		}
		used += entry.info.Size()
		peak = max(peak, used)
		if old, err := root.Lstat(entry.name); err == nil && old.Mode().IsRegular() {
			used -= old.Size()
		}
	}
	return peak
}

func (x *extraction) place(ctx context.Context, entry extractEntry) error {
	mode := entry.info.Mode()
	if mode.IsDir() {
		return x.root.MkdirAll(entry.name, mode.Perm()|0o700)
	}
	if !entry.isWritten() {
		x.result.Skipped = append(x.result.Skipped, entry.name)
		return nil
	}
	if err := x.root.MkdirAll(path.Dir(entry.name), 0o755); err != nil {
		return err
	}
	partial := path.Join(path.Dir(entry.name), partialName)
	if err := x.root.Remove(partial); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	write, count := x.writeFile, &x.result.Files
	if !mode.IsRegular() {
		write, count = x.writeLink, &x.result.Links
	}
	err := write(ctx, entry, partial)
	if err == nil {
		err = x.root.Rename(partial, entry.name)
	}
	if err != nil {
		_ = x.root.Remove(partial)
		return err
	}
	*count++
	return nil
}

func (x *extraction) writeLink(_ context.Context, entry extractEntry, to string) error {
	target, err := x.source.ReadLink(entry.name)
	if err != nil {
		return err
	}
	return x.root.Symlink(target, to)
}

func (x *extraction) writeFile(ctx context.Context, entry extractEntry, to string) error {
	in, err := x.source.OpenFile(ctx, entry.name)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := x.root.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, entry.info.Mode().Perm()|0o400)
	if err != nil {
		return err
	}
	for off, size := int64(0), entry.info.Size(); off < size; off += extractStep {
		n, err := in.CopyRange(out, off, min(size-off, extractStep))
		if err != nil {
			_ = out.Close()
			return err
		}
		if x.result.Bytes += n; x.progress != nil {
			x.progress(x.result.Bytes, x.total)
		}
	}
	if err := out.Close(); err != nil {
		return err
	}
	return x.root.Chtimes(to, entry.info.ModTime(), entry.info.ModTime())
}
