package pack

import (
	"errors"
	"fmt"
	"sync"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/localfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

// Pack is an open pack. It stays readable when its file is deleted or replaced.
type Pack struct {
	Index
	file    *localfile.File
	checked sync.Map // of the digests whose cached spans have matched their CRC
}

func open(path string) (*Pack, error) {
	stored, err := localfile.Open(path)
	if err != nil {
		return nil, err
	}
	pack := &Pack{file: stored}
	file, err := stored.Open()
	if err == nil {
		defer file.Close()
		pack.Index, err = decodeIndex(file, stored.Size())
	}
	if err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	return pack, nil
}

// Size is the pack's length on disk.
func (p *Pack) Size() int64 { return p.file.Size() }

// Close releases the pack. Files from OpenFor stay readable.
func (p *Pack) Close() error { return p.file.Close() }

// OpenFor opens the pack to read one blob's cached spans, or returns ErrDamaged. They are
// checked on first use, because checking a whole pack would slow every start.
func (p *Pack) OpenFor(blob splice.Blob) (isotool.File, error) {
	if err := p.file.Check(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	file, err := p.file.Open()
	if err != nil {
		return nil, err
	}
	if _, checked := p.checked.Load(blob.Digest); !checked {
		if err := checkSpans(file, blob); err != nil {
			return nil, errors.Join(fmt.Errorf("%w: %w", ErrDamaged, err), file.Close())
		}
		p.checked.Store(blob.Digest, true)
	}
	return file, nil
}

func checkSpans(file isotool.File, blob splice.Blob) error {
	crc := splice.NewCRC()
	for _, span := range blob.Spans {
		if span.Cached {
			if _, err := file.CopyRange(crc, span.Offset, span.Length); err != nil {
				return err
			}
		}
	}
	if crc.Sum32() != blob.CacheCRC {
		return fmt.Errorf("the bytes of %s were altered", blob.Digest)
	}
	return nil
}
