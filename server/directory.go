package server

import (
	"cmp"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func (s *Server) serveDirectory(site *site, w http.ResponseWriter, r *http.Request) {
	source, dir := site.release.Source(), cmp.Or(strings.Trim(r.URL.Query().Get("path"), "/"), ".")
	if info, err := source.Stat(dir); err == nil && !info.IsDir() {
		refuse(w, r, http.StatusNotFound, "this is a file, not a directory; fetch it from under /harvester-iso/")
		return
	}
	directory, err := readDirectory(source, dir)
	if err != nil {
		s.refuseFile(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, directory)
}

func readDirectory(source *isotool.Source, dir string) (api.Directory, error) {
	entries, err := source.ReadDir(dir)
	directory := api.Directory{Entries: make([]api.DirectoryEntry, len(entries))}
	for i := 0; i < len(entries) && err == nil; i++ {
		directory.Entries[i], err = describeEntry(source, dir, entries[i])
	}
	return directory, err
}

func describeEntry(source *isotool.Source, dir string, entry fs.DirEntry) (api.DirectoryEntry, error) {
	described := api.DirectoryEntry{Name: entry.Name(), Type: api.EntryOther}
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
	case !utf8.ValidString(entry.Name()):
	case info.IsDir():
		described.Type = api.EntryDirectory
	case info.Mode().IsRegular():
		described.Type, described.Size = api.EntryFile, info.Size()
	}
	return described, nil
}
