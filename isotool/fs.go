package isotool

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/tree"
)

// maxLinkHops is Linux's limit on the links followed in one lookup.
const maxLinkHops = 40

var _ interface {
	fs.ReadDirFS
	fs.StatFS
	fs.ReadLinkFS
} = (*Source)(nil)

// Open implements fs.FS. A regular file comes back as a File.
func (s *Source) Open(name string) (fs.File, error) {
	return atPath(s, "open", name, true, func(resolved string) (fs.File, error) {
		info, err := s.tree.Lstat(resolved)
		if err != nil {
			return nil, err
		}
		if !info.IsDir() {
			return s.openRegular(s.lifetime, name, resolved)
		}
		entries, err := s.tree.ReadDir(resolved)
		if err != nil {
			return nil, err
		}
		return &listing{info: named(info, name), entries: entries}, nil
	})
}

// Stat implements fs.StatFS.
func (s *Source) Stat(name string) (fs.FileInfo, error) {
	info, err := atPath(s, "stat", name, true, s.tree.Lstat)
	if err != nil {
		return nil, err
	}
	return named(info, name), nil
}

// Lstat implements fs.ReadLinkFS.
func (s *Source) Lstat(name string) (fs.FileInfo, error) {
	return atPath(s, "lstat", name, false, s.tree.Lstat)
}

// ReadLink implements fs.ReadLinkFS.
func (s *Source) ReadLink(name string) (string, error) {
	return atPath(s, "readlink", name, false, func(resolved string) (string, error) {
		info, err := s.tree.Lstat(resolved)
		if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			return "", fs.ErrInvalid
		}
		return s.tree.ReadLink(resolved)
	})
}

// ReadDir implements fs.ReadDirFS.
func (s *Source) ReadDir(name string) ([]fs.DirEntry, error) {
	return atPath(s, "readdir", name, true, func(resolved string) ([]fs.DirEntry, error) {
		info, err := s.tree.Lstat(resolved)
		if err != nil {
			return nil, err
		}
		if !info.IsDir() {
			return nil, errors.New("is not a directory")
		}
		return s.tree.ReadDir(resolved)
	})
}

func (s *Source) openRegular(ctx context.Context, name, resolved string) (File, error) {
	info, err := s.tree.Lstat(resolved)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, tree.ErrIsDirectory
	case !info.Mode().IsRegular():
		return nil, readerr.ErrNotRegular
	}
	f, err := s.tree.Open(ctx, resolved)
	if err != nil {
		return nil, err
	}
	f.Info = named(f.Info, name)
	return f, nil
}

// atPath resolves name and calls do with the result, and returns a failure as an *fs.PathError.
func atPath[T any](s *Source, op, name string, followLast bool, do func(resolved string) (T, error)) (result T, err error) {
	resolved, err := s.resolve(name, followLast)
	if err == nil {
		result, err = do(resolved)
	}
	if err != nil {
		err = &fs.PathError{Op: op, Path: name, Err: err}
	}
	return result, err
}

// resolve replaces the links in name by their targets. A link that loops or leaves the
// source counts as missing.
func (s *Source) resolve(name string, followLast bool) (string, error) {
	if !fs.ValidPath(name) {
		return "", fs.ErrInvalid
	}
	resolved, pending := ".", strings.Split(name, "/")
	for hops := 0; len(pending) > 0; {
		next := path.Join(resolved, pending[0])
		pending = pending[1:]
		if next == ".." {
			return "", fs.ErrNotExist
		}
		info, err := s.tree.Lstat(next)
		if err != nil {
			return "", err
		}
		last := len(pending) == 0
		if info.Mode()&fs.ModeSymlink == 0 || last && !followLast {
			if !last && !info.IsDir() {
				return "", fs.ErrNotExist
			}
			resolved = next
			continue
		}
		target, err := s.tree.ReadLink(next)
		if err != nil {
			return "", err
		}
		if hops++; hops > maxLinkHops || path.IsAbs(target) {
			return "", fs.ErrNotExist
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return resolved, nil
}

// renamed gives a link's target the name by which it was reached.
type renamed struct {
	fs.FileInfo
	name string
}

func (r renamed) Name() string { return r.name }

func named(info fs.FileInfo, name string) fs.FileInfo {
	if base := path.Base(name); base != info.Name() {
		return renamed{info, base}
	}
	return info
}

// listing is an open directory.
type listing struct {
	info    fs.FileInfo
	entries []fs.DirEntry
}

func (l *listing) Stat() (fs.FileInfo, error) { return l.info, nil }
func (l *listing) Close() error               { return nil }

func (l *listing) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: l.info.Name(), Err: tree.ErrIsDirectory}
}

func (l *listing) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(l.entries) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(l.entries) {
		n = len(l.entries)
	}
	entries := l.entries[:n:n]
	l.entries = l.entries[n:]
	return entries, nil
}
