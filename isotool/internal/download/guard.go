package download

import (
	"encoding/json"
	"io"
	"os"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

// maxStateSize is far above the size of a URL and a validator.
const maxStateSize = 1 << 20

var (
	isoFile   = outfile.Kind{Name: "an ISO", Recognize: func(file *io.SectionReader) bool { return iso.HasSignature(file) }}
	lockFile  = outfile.Kind{Name: "a download's lock", Recognize: func(*io.SectionReader) bool { return false }}
	stateFile = outfile.Kind{Name: "a download's record", Recognize: func(file *io.SectionReader) bool {
		decoder := json.NewDecoder(io.LimitReader(file, maxStateSize))
		decoder.DisallowUnknownFields()
		var remote remoteFile
		return decoder.Decode(&remote) == nil && (remote.VolumeSize > 0 || remote == remoteFile{})
	}}
)

// checkFiles refuses to take over a file that no download made. Bytes are written only once their
// record exists, so bytes without one are someone else's.
func (p *partial) checkFiles() error {
	if err := stateFile.Check(p.statePath()); err != nil {
		return err
	}
	dataFile := outfile.Kind{Name: "an unfinished download", Recognize: func(*io.SectionReader) bool {
		_, noRecord := os.Stat(p.statePath())
		info, err := os.Lstat(p.dataPath())
		return noRecord == nil && err == nil && info.Mode().IsRegular()
	}}
	return dataFile.Check(p.dataPath())
}
