package files

import (
	"io"
	"net/http"
	"slices"

	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/sendfile"
)

// ISO serves the whole ISO that has the route's {name}, once it has passed its checksum.
func (h Handler) ISO(w http.ResponseWriter, r *http.Request) {
	name := mux.Vars(r)["name"]
	i := slices.IndexFunc(h.Endpoint.Members, func(member *endpoint.Endpoint) bool { return member.ISOName == name })
	if i < 0 {
		respond.Error(w, r, http.StatusNotFound, "no such ISO; /api/v1/status lists the ISOs on this server")
		return
	}
	owner := h.Endpoint.Members[i]
	if err := owner.Checksum.Err(); err != nil {
		respond.Error(w, r, http.StatusServiceUnavailable, err.Error())
		return
	}
	if err := h.serveISO(w, r, owner); err != nil {
		WriteError(w, r, err, h.Log)
	}
}

func (h Handler) serveISO(w http.ResponseWriter, r *http.Request, owner *endpoint.Endpoint) error {
	file, err := owner.Release.Source().OpenImage(r.Context())
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// Padding after the verified bytes is not sent, so that the download has the expected sum too.
	size := info.Size()
	if length, matched := owner.Checksum.MatchedLength(); matched {
		size = length
	}
	setHeaders(w, owner.ISOName, info.ModTime(), size)
	sendfile.Serve(w, r, info.ModTime(), truncatedFile{io.NewSectionReader(file, 0, size), file}, h.Log)
	return nil
}

// truncatedFile is the first bytes of a file, as a sendfile.Content.
type truncatedFile struct {
	*io.SectionReader
	file isotool.File
}

func (t truncatedFile) CopyRange(w io.Writer, off, n int64) (int64, error) {
	return t.file.CopyRange(w, off, n)
}
