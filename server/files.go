package server

import (
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

var textSuffixes = []string{".yaml", ".txt", ".cfg"}

// serveFile answers as nginx over the mounted ISO would. It never waits for an index.
func (s *Server) serveFile(site *site, w http.ResponseWriter, r *http.Request) {
	source, asked := site.release.Source(), mux.Vars(r)["path"]
	name, wantsDirectory := cmp.Or(strings.Trim(asked, "/"), "."), strings.HasSuffix(asked, "/")
	info, err := source.Stat(name)
	switch {
	case err != nil:
	case info.IsDir() && wantsDirectory:
		err = serveListing(w, r, source, name)
	case info.IsDir():
		redirectToDirectory(w, r)
	case wantsDirectory || !info.Mode().IsRegular():
		err = fs.ErrNotExist
	default:
		err = s.serveRegularFile(w, r, source, name)
	}
	if err != nil {
		s.refuseFile(w, r, err)
	}
}

func (s *Server) serveRegularFile(w http.ResponseWriter, r *http.Request, source *isotool.Source, name string) error {
	file, err := source.OpenFile(r.Context(), name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	setFileHeaders(w, name, info.ModTime(), info.Size())
	s.serveContent(w, r, info.ModTime(), file)
	return nil
}

func setFileHeaders(w http.ResponseWriter, name string, modified time.Time, size int64) {
	// Nothing from an ISO is ever served as a type that a browser would run.
	mediaType := "application/octet-stream"
	if slices.Contains(textSuffixes, path.Ext(name)) {
		mediaType = "text/plain; charset=utf-8"
	}
	w.Header().Set("Content-Type", mediaType)
	// nginx's form. For a file in the ISO, replicas with copies of their own agree on it.
	w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, modified.Unix(), size))
}

// refuseFile keeps 404 for what is really absent: Harvester takes it as leave to skip a step.
func (s *Server) refuseFile(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrInvalid):
		refuse(w, r, http.StatusNotFound, "no such file in the ISO")
	case errors.Is(err, fs.ErrPermission) && !errors.Is(err, isotool.ErrRead):
		refuse(w, r, http.StatusForbidden, "the server may not read this file")
	default:
		s.log.Error("cannot read a file", "path", r.URL.Path, "error", err)
		refuse(w, r, http.StatusServiceUnavailable, err.Error())
	}
}

type listingRow struct {
	Name, Link, Modified, Size string
}

type listing struct {
	Path string
	Rows []listingRow
}

var listingPage = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">
<title>Index of {{.Path}}</title>
<h1>Index of {{.Path}}</h1>
<table>
<tr><td><a href="../">../</a></td></tr>
{{range .Rows}}<tr><td><a href="{{.Link}}">{{.Name}}</a></td><td>{{.Modified}}</td><td align="right">{{.Size}}</td></tr>
{{end}}</table>
</html>
`))

func serveListing(w http.ResponseWriter, r *http.Request, source *isotool.Source, dir string) error {
	entries, err := source.ReadDir(dir)
	if err != nil {
		return err
	}
	page := listing{Path: r.URL.Path}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		row := listingRow{Name: entry.Name(), Modified: info.ModTime().UTC().Format("2006-01-02 15:04"), Size: fmt.Sprint(info.Size())}
		if entry.IsDir() {
			row.Name, row.Size = row.Name+"/", "-"
		}
		row.Link = relativeLink(row.Name)
		page.Rows = append(page.Rows, row)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'")
	_ = listingPage.Execute(w, page) // fails only when the client has gone
	return nil
}

// redirectToDirectory is relative, unlike http.Redirect, so that it holds behind a path prefix.
func redirectToDirectory(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Location", relativeLink(path.Base(r.URL.Path)+"/"))
	w.WriteHeader(http.StatusMovedPermanently)
}

// relativeLink escapes a name so that it cannot pass for a scheme or a query.
func relativeLink(name string) string { return (&url.URL{Path: name}).String() }
