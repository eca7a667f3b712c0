package pack

import (
	"errors"
	"io"
)

var errOutdated = errors.New("an earlier isotool indexed it, and left out artifacts or an empty layer")

// checkRevision refuses a pack of an earlier version only if it hides artifacts or has an image that
// cannot be pulled. Any other keeps the digests that its tags have had.
func (p *Pack) checkRevision(origin Origin) error {
	if p.Unpullable() {
		return errOutdated
	}
	if !origin.Extra {
		return nil
	}
	file, err := p.file.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	dropped, err := p.Dropped(io.NewSectionReader(file, 0, p.dataSize))
	if dropped {
		return errOutdated
	}
	return err
}
