package blobread

import (
	"io"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
)

const (
	// copiedTail is how much of an answer's end is copied, and not given to sendfile. Sendfile leaves
	// the file's own pages in the socket, where a later write to the file still changes them. This is
	// twice Linux's largest send buffer, so those pages have left before the answer ends.
	copiedTail = 8 << 20
	// sendStep is how much is checked and then given to sendfile at a time.
	sendStep = 1 << 20
	// checkLasts is how long a check of a whole blob holds if neither file is written to. Its pages
	// are then still in memory, where a failing disk cannot change them. A layer that many nodes
	// pull at once thus costs one check, and not one for each.
	checkLasts = 3 * time.Second
)

// CopyRange writes n bytes from off to w, with sendfile where it can. If any of them is wrong, it
// fails before it has written the last.
func (r *Spans) CopyRange(w io.Writer, off, n int64) (int64, error) {
	t := transfer{Spans: r, to: w, start: off, at: off, end: off + n}
	err := t.run()
	return t.at - off, r.report(err)
}

// transfer is one range of a blob on its way to a writer.
type transfer struct {
	*Spans
	to             io.Writer
	start, at, end int64
}

func (t *transfer) run() error {
	if _, direct := t.to.(io.ReaderFrom); !direct || t.end-t.start <= copiedTail {
		return t.copyUntil(t.end)
	}
	revisions, known := t.files.revisions()
	if !known {
		return t.copyUntil(t.end)
	}
	check := pack.Check{Began: time.Now(), Revisions: revisions}
	trusted := t.recentlyChecked(revisions)
	if err := t.sendBody(trusted); err != nil {
		return err
	}
	if err := t.copyUntil(t.end - 1); err != nil {
		return err
	}
	// What sendfile has sent is read once more if a file may have changed under it, or if the check
	// that it relied on has run out.
	if now, _ := t.files.revisions(); now != revisions || trusted && !t.recentlyChecked(now) {
		check, trusted = pack.Check{Began: time.Now(), Revisions: now}, false
		if err := t.check(t.start, t.end); err != nil {
			return err
		}
	}
	if err := t.copyUntil(t.end); err != nil {
		return err
	}
	if !trusted && t.end-t.start == t.blob.Size {
		t.memo.LastCheck.Store(&check)
	}
	return nil
}

func (r *Spans) recentlyChecked(now pack.Revisions) bool {
	last := r.memo.LastCheck.Load()
	return last != nil && last.Revisions == now && time.Since(last.Began) < checkLasts
}

// sendBody gives sendfile all but the tail. A blob that is trusted goes in one step and unchecked,
// and its tail is only what lies in the cache.
func (t *transfer) sendBody(trusted bool) error {
	tail := t.end - copiedTail
	if trusted {
		return t.sendUntil(min(t.files.firstCached(tail), t.end-1))
	}
	for t.at < tail {
		next := min(t.at+sendStep, tail)
		if err := t.check(t.at, next); err != nil {
			return err
		}
		if err := t.sendUntil(next); err != nil {
			return err
		}
	}
	return nil
}

func (t *transfer) sendUntil(until int64) error {
	sent, err := t.files.send(t.to, t.at, until-t.at)
	t.at += sent
	return err
}

// copyUntil writes the very bytes that it has checked.
func (t *transfer) copyUntil(until int64) error {
	for t.at < until {
		chunk, err := t.chunkFrom(t.at)
		if err != nil {
			return err
		}
		written, err := t.to.Write(chunk[:min(int64(len(chunk)), until-t.at)])
		if t.at += int64(written); err != nil {
			return err
		}
	}
	return nil
}

// check reads the chunks that a range touches from the files, and compares them with their sums.
func (r *Spans) check(from, until int64) error {
	r.chunk = nil
	for from < until {
		chunk, err := r.chunkFrom(from)
		if err != nil {
			return err
		}
		from += int64(len(chunk))
	}
	return nil
}
