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
		var state record
		return decoder.Decode(&state) == nil && (state.VolumeSize > 0 || state.remoteFile == remoteFile{})
	}}
)

// checkFiles refuses to take over a file that no download made. Bytes are written only once their
// record exists, so bytes without one are someone else's.
func (p *partial) checkFiles(old record) error {
	if err := stateFile.Check(p.statePath()); err != nil {
		return err
	}
	_, noRecord := os.Stat(p.statePath())
	for _, files := range []layout{p.layout, {p.path, old.PartSize}, {path: p.path}} {
		recorded := noRecord == nil && (files.partSize == 0 || old.PartSize > 0)
		for _, path := range files.present(files.dataPath) {
			dataFile := outfile.Kind{Name: "an unfinished download", Recognize: func(*io.SectionReader) bool {
				info, err := os.Lstat(path)
				return recorded && err == nil && info.Mode().IsRegular()
			}}
			if err := dataFile.Check(path); err != nil {
				return err
			}
		}
	}
	return nil
}
