package pack

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

// Memo is what the readers of one blob have found out about it while its pack is open.
type Memo struct {
	// LastCheck is the latest check of the whole blob that passed, if there was one.
	LastCheck atomic.Pointer[Check]

	// cacheChecked is the pack's revision when the blob's cached spans last matched their CRC.
	cacheChecked atomic.Pointer[int64]

	mu   sync.Mutex
	sums splice.Sums
}

// Check says when a check of a blob began, and which revisions its two files had then.
type Check struct {
	Began     time.Time
	Revisions Revisions
}

// Revisions differ after any write to the pack or to the archive.
type Revisions struct{ Cache, Archive int64 }

// Memo returns the one Memo of a blob.
func (p *Pack) Memo(blob digest.Digest) *Memo {
	memo, found := p.memos.Load(blob)
	if !found {
		memo, _ = p.memos.LoadOrStore(blob, &Memo{})
	}
	return memo.(*Memo)
}

// Sums returns the sums of a blob whose index lacks them. It calls compute until that has succeeded once.
func (m *Memo) Sums(compute func() (splice.Sums, error)) (sums splice.Sums, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sums == nil {
		m.sums, err = compute()
	}
	return m.sums, err
}
