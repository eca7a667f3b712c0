package api

import (
	"cmp"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	repoapi "github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/files"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

// Directory lists the directory ?path= of the ISO.
func (h *Handler) Directory(w http.ResponseWriter, r *http.Request) {
	source, dir := h.Endpoint.Release.Source(), cmp.Or(strings.Trim(r.URL.Query().Get("path"), "/"), ".")
	if info, err := source.Stat(dir); err == nil && !info.IsDir() {
		respond.Error(w, r, http.StatusNotFound, "this is a file, not a directory; fetch it from under /harvester-iso/")
		return
	}
	directory, err := readDirectory(source, dir)
	if err != nil {
		files.WriteError(w, r, err, h.Log)
		return
	}
	respond.JSON(w, http.StatusOK, directory)
}

func readDirectory(source *isotool.Source, dir string) (repoapi.Directory, error) {
	entries, err := source.ReadDir(dir)
	directory := repoapi.Directory{Entries: make([]repoapi.DirectoryEntry, len(entries))}
	for i := 0; i < len(entries) && err == nil; i++ {
		directory.Entries[i], err = describeEntry(source, dir, entries[i])
	}
	return directory, err
}

func describeEntry(source *isotool.Source, dir string, entry fs.DirEntry) (repoapi.DirectoryEntry, error) {
	described := repoapi.DirectoryEntry{Name: entry.Name(), Type: repoapi.EntryOther}
	info, err := entry.Info()
	if err != nil {
		return described, err
	}
	if name := path.Join(dir, entry.Name()); entry.Type() == fs.ModeSymlink && fs.ValidPath(name) {
		if described.Target, err = source.ReadLink(name); err != nil {
			return described, err
		}
		if target, err := source.Stat(name); err == nil {
			info = target
		}
	}
	described.Modified = info.ModTime().UTC()
	switch {
	case !utf8.ValidString(entry.Name()): // JSON cannot carry this name, so no client could ask for the file.
	case info.IsDir():
		described.Type = repoapi.EntryDirectory
	case info.Mode().IsRegular():
		described.Type, described.Size = repoapi.EntryFile, info.Size()
	}
	return described, nil
}
