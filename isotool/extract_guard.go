package isotool

import (
	"context"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

// replacement is an entry whose name is taken in the directory.
type replacement struct {
	extractEntry
	old fs.FileInfo
}

// checkReplacements refuses an extraction that would replace a file of the source, or one that no
// extraction made. An extraction leaves no record, so an earlier one is told by its files' times.
// Where there was one, its files may have been edited since, but must be of their kind still.
func (x *extraction) checkReplacements(ctx context.Context, entries []extractEntry) error {
	var taken []replacement
	for _, entry := range entries {
		if err := x.checkDirectories(entry); err != nil {
			return err
		}
		// An empty file holds nothing to lose.
		old, err := x.root.Lstat(entry.name)
		if err == nil && entry.isWritten() && (!old.Mode().IsRegular() || old.Size() > 0) {
			taken = append(taken, replacement{entry, old})
		}
	}
	if len(taken) == 0 {
		return nil
	}
	sources, extractedBefore := x.source.localFiles(entries), slices.ContainsFunc(taken, replacement.hasTimeOfSource)
	for _, r := range taken {
		file := filepath.Join(x.root.Name(), r.name)
		if slices.ContainsFunc(sources[r.old.Size()], func(source fs.FileInfo) bool { return os.SameFile(source, r.old) }) {
			return outfile.Refuse(file, "this command reads it")
		}
		if !extractedBefore && !x.isSameLink(r) {
			return outfile.Refuse(file, "it does not come from an earlier extraction")
		}
		if same, err := x.isSameKind(ctx, r); err != nil {
			return err
		} else if !same {
			return outfile.Refuse(file, "it is another kind of file than the one in the source")
		}
	}
	return nil
}

// checkDirectories refuses a directory in the place of the entry's file, and a file in the place
// of one of its directories. Either would stop the extraction half way.
func (x *extraction) checkDirectories(entry extractEntry) error {
	for name := entry.name; name != "."; name = path.Dir(name) {
		old, err := x.root.Lstat(name)
		needsDirectory := name != entry.name || entry.info.IsDir()
		switch {
		case err != nil:
		case needsDirectory && old.Mode().IsRegular():
			return outfile.Refuse(filepath.Join(x.root.Name(), name), "the source has a directory of that name")
		case !needsDirectory && entry.isWritten() && old.IsDir():
			return outfile.Refuse(filepath.Join(x.root.Name(), name), "it is a directory")
		}
	}
	return nil
}

// hasTimeOfSource reports whether the old file was given its time, as Extract does. An ISO's times
// are whole seconds, which those of a file that a program wrote are not.
func (r replacement) hasTimeOfSource() bool {
	return r.old.Mode().IsRegular() && (r.old.ModTime().Nanosecond() == 0 || r.old.ModTime().Equal(r.info.ModTime()))
}

// localFiles returns the files on this machine that extracting the entries reads, by size.
func (s *Source) localFiles(entries []extractEntry) map[int64][]fs.FileInfo {
	files := map[int64][]fs.FileInfo{}
	add := func(info fs.FileInfo, err error) {
		if err == nil {
			files[info.Size()] = append(files[info.Size()], info)
		}
	}
	if s.IsDir() {
		for _, entry := range entries {
			add(os.Lstat(filepath.Join(s.name, entry.name)))
		}
		return files
	}
	for _, file := range s.image.Files {
		add(os.Stat(file))
	}
	return files
}

func (x *extraction) isSameLink(r replacement) bool {
	old, oldErr := x.root.Readlink(r.name)
	target, err := x.source.ReadLink(r.name)
	return oldErr == nil && err == nil && old == target
}

func (x *extraction) isSameKind(ctx context.Context, r replacement) (bool, error) {
	switch {
	case r.old.Mode().Type() != r.info.Mode().Type():
		return false, nil
	case !r.old.Mode().IsRegular(), r.old.Size() == r.info.Size() && r.old.ModTime().Equal(r.info.ModTime()):
		return true, nil
	}
	old, err := x.root.Open(r.name)
	if err != nil {
		return false, err
	}
	defer old.Close()
	fresh, err := x.source.OpenFile(ctx, r.name)
	if err != nil {
		return false, err
	}
	defer fresh.Close()
	oldKind, err := kindOf(old)
	if err != nil {
		return false, err
	}
	freshKind, err := kindOf(fresh)
	return oldKind == freshKind, err
}

type fileKind struct{ isISO, isText bool }

func kindOf(file io.ReaderAt) (fileKind, error) {
	const sniffSize = 512
	start, err := io.ReadAll(io.NewSectionReader(file, 0, sniffSize))
	return fileKind{isISO: iso.HasSignature(file), isText: strings.HasPrefix(http.DetectContentType(start), "text/")}, err
}
