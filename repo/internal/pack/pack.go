package pack

import (
	"errors"
	"fmt"
	"sync"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/localfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

// Pack is an open pack. It stays readable when its file is deleted or replaced.
type Pack struct {
	Index
	file  *localfile.File
	memos sync.Map // from a digest to its *Memo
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

// OpenFor opens the pack to read one blob's cached spans, or returns ErrDamaged. They are checked
// on first use and after any write to the pack, so that such a request can still wait for a new one.
func (p *Pack) OpenFor(blob splice.Blob) (isotool.File, error) {
	if err := p.file.Check(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	file, err := p.file.Open()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err) // Another request has just discarded the pack.
	}
	memo := p.Memo(blob.Digest)
	revision, _ := rangefile.RevisionOf(file)
	if checked := memo.cacheChecked.Load(); checked == nil || *checked != revision {
		if err := CheckCached(file, blob); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		memo.cacheChecked.Store(&revision)
	}
	return file, nil
}

// CheckCached returns ErrDamaged unless a blob's spans in an open pack match their CRC.
func CheckCached(file isotool.File, blob splice.Blob) error {
	crc := splice.NewCRC()
	for _, span := range blob.Spans {
		if span.Cached {
			if _, err := file.CopyRange(crc, span.Offset, span.Length); err != nil {
				return fmt.Errorf("%w: %w", ErrDamaged, err)
			}
		}
	}
	if crc.Sum32() != blob.CacheCRC {
		return fmt.Errorf("%w: the bytes of %s were altered", ErrDamaged, blob.Digest)
	}
	return nil
}
