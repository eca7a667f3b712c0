// Package programs offers builds of isotool for download, so that a node can run it with no
// image of ours.
package programs

import (
	_ "crypto/sha256" // go-digest needs the hash to be linked.
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

// Prefix is the path under which the files are served.
const Prefix = "/programs/"

// Offer is the programs of a server, at most one for each architecture. The zero value offers none.
type Offer struct {
	programs []*program
}

// AddFile offers the Linux build of isotool at path.
func (o *Offer) AddFile(path string, log *slog.Logger) error {
	p, err := openGiven(path)
	if err != nil {
		return err
	}
	if other := o.find(func(other *program) bool { return other.architecture == p.architecture }); other != nil {
		return errors.Join(fmt.Errorf("%s and %s are both for %s; give one of them", other.file.Name(), path, p.architecture), p.file.Close())
	}
	o.add(p, log)
	return nil
}

// AddRunning offers the executable of this process, if it is for Linux and no file has been added
// for its architecture. A failure is only logged, because the releases can be served without it.
func (o *Offer) AddRunning(version string, log *slog.Logger) {
	if runtime.GOOS != nodeOS || o.Has(runtime.GOARCH) {
		return
	}
	p, err := openRunning(version)
	if err != nil {
		log.Warn("cannot read this program's own executable, so it is not offered to nodes", "error", err)
		return
	}
	o.add(p, log)
}

func (o *Offer) add(p *program, log *slog.Logger) {
	if p.dynamic {
		log.Warn("the program offered to nodes is linked dynamically and may not run there; offer one built with CGO_ENABLED=0", "program", p.name())
	}
	o.programs = append(o.programs, p)
}

// Has reports whether there is a program for an architecture.
func (o *Offer) Has(architecture string) bool {
	return o.find(func(p *program) bool { return p.architecture == architecture }) != nil
}

func (o *Offer) find(match func(*program) bool) *program {
	if i := slices.IndexFunc(o.programs, match); i >= 0 {
		return o.programs[i]
	}
	return nil
}

// List answers with the programs and their digests.
func (o *Offer) List(w http.ResponseWriter, r *http.Request) {
	list := api.Programs{Programs: []api.Program{}}
	for _, p := range o.programs {
		described, err := p.describe()
		if err != nil {
			respond.Error(w, r, http.StatusInternalServerError, err.Error())
			return
		}
		list.Programs = append(list.Programs, described)
	}
	respond.JSON(w, http.StatusOK, list)
}

// Download serves the program that has the route's {name}.
func (o *Offer) Download(w http.ResponseWriter, r *http.Request) {
	p := o.find(func(p *program) bool { return p.name() == mux.Vars(r)["name"] })
	if p == nil {
		respond.Error(w, r, http.StatusNotFound, "no such program; /api/v1/programs lists the programs on this server")
		return
	}
	described, err := p.describe()
	if err != nil {
		respond.Error(w, r, http.StatusInternalServerError, err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("ETag", `"`+described.Digest.String()+`"`)
	http.ServeContent(w, r, "", time.Time{}, p.content())
}

// Close closes the files. It may be repeated, and may run while requests are being answered.
func (o *Offer) Close() {
	for _, p := range o.programs {
		_ = p.file.Close() // It was only read, so a failure loses nothing.
	}
}
