// Package files serves a release's files as Harvester's upgrade scripts expect them, the ISO
// itself, and the version.yaml that points at the ISO.
package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/sendfile"
)

var textSuffixes = []string{".yaml", ".txt", ".cfg"}

// Handler serves the files of one endpoint.
type Handler struct {
	Endpoint *endpoint.Endpoint
	// ExternalURL is the server's address behind a proxy, or nil.
	ExternalURL *url.URL
	Log         *slog.Logger
}

// File serves the route's {path} as nginx would from the mounted ISO. It never waits for an index.
func (h Handler) File(w http.ResponseWriter, r *http.Request) {
	source, asked := h.Endpoint.Release.Source(), mux.Vars(r)["path"]
	name, wantsDirectory := cmp.Or(strings.Trim(asked, "/"), "."), strings.HasSuffix(asked, "/")
	info, err := source.Stat(name)
	switch {
	case err != nil:
	case info.IsDir() && wantsDirectory:
		err = serveListing(w, r, source, name)
	case info.IsDir():
		respond.AddTrailingSlash(w, r)
	case wantsDirectory || !info.Mode().IsRegular():
		err = fs.ErrNotExist
	default:
		err = h.serveRegularFile(w, r, name)
	}
	if err != nil {
		WriteError(w, r, err, h.Log)
	}
}

func (h Handler) serveRegularFile(w http.ResponseWriter, r *http.Request, name string) error {
	file, err := h.Endpoint.Release.Source().OpenFile(r.Context(), name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	setHeaders(w, name, info.ModTime(), info.Size())
	sendfile.Serve(w, r, info.ModTime(), file, h.Log)
	return nil
}

func setHeaders(w http.ResponseWriter, name string, modified time.Time, size int64) {
	// Nothing from an ISO is ever served as a type that a browser would run.
	mediaType := "application/octet-stream"
	if slices.Contains(textSuffixes, path.Ext(name)) {
		mediaType = "text/plain; charset=utf-8"
	}
	w.Header().Set("Content-Type", mediaType)
	// This is nginx's ETag format. The time of a file in an ISO is recorded in the ISO, so
	// replicas give the same ETag even if each has its own copy.
	w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, modified.Unix(), size))
}

// WriteError answers for a file that could not be opened or read. It uses 404 only if the file
// really is absent, because Harvester's scripts skip a step when they get a 404.
func WriteError(w http.ResponseWriter, r *http.Request, err error, log *slog.Logger) {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrInvalid):
		respond.Error(w, r, http.StatusNotFound, "no such file in the ISO")
	case errors.Is(err, fs.ErrPermission) && !errors.Is(err, isotool.ErrRead):
		respond.Error(w, r, http.StatusForbidden, "the server has no permission to read this file")
	default:
		log.Error("cannot read a file", "path", r.URL.Path, "error", err)
		respond.Error(w, r, http.StatusServiceUnavailable, err.Error())
	}
}
