// Package watch follows the files of a folder as they are added, replaced and removed, and keeps
// one opened Item for each that is whole. It polls, because NFS sends no notifications.
package watch

import (
	"context"
	"errors"
	"io/fs"
	"slices"
)

// graceScans is how many scans a withdrawn Item stays open for. Requests that were routed to it
// just before can still open their files, and a renamed file still finds its index.
const graceScans = 3

// Item is an opened file.
type Item interface {
	// Check returns nil once the item has proved fit to be served. It may take long.
	Check(ctx context.Context) error
	// Intact reports whether the item can still be served, although its path has changed.
	Intact(ctx context.Context) bool
	Close() error
}

// Location is a folder, or a single file. It is for one goroutine.
type Location[T Item] struct {
	// List returns the paths to serve, and warnings of those that it passes over.
	List  func() (paths, warnings []string, err error)
	Stamp func(path string) (Stamp, error)
	Open  func(ctx context.Context, path string, atStart bool) (T, error)
	// OnChecked is called, from any goroutine, when there is something to Collect.
	OnChecked func()

	// Warnings and Err are those of the last List.
	Warnings []string
	Err      error

	entries []*entry[T]
	// retired holds the withdrawn items, by the number of scans that have begun since.
	retired [graceScans][]*opened[T]
}

// File is the state of one path.
type File[T Item] struct {
	Path string
	// Served is the item in use, and Pending one that is under its check. Each may be the zero value.
	Served, Pending T
	// Fault says why the file, as it is now, is not served. Served may still be an earlier state of it.
	Fault error
}

// Start opens every file, and serves it at once. One that then fails its check is withdrawn. It
// returns the errors of listing and opening.
func (l *Location[T]) Start(ctx context.Context) (errs []error) {
	var paths []string
	if paths, l.Warnings, l.Err = l.List(); l.Err != nil {
		return []error{l.Err}
	}
	for _, path := range paths {
		e := &entry[T]{path: path}
		e.stamp, _ = l.Stamp(path) // Open reports why a file cannot be read.
		if l.open(ctx, e, true); e.fault != nil {
			errs = append(errs, e.fault)
		}
		l.entries = append(l.entries, e)
	}
	return errs
}

// Served returns the items in use.
func (l *Location[T]) Served() (items []T) {
	for _, e := range l.entries {
		if e.served != nil {
			items = append(items, e.served.item)
		}
	}
	return items
}

// Scan looks for changes. What cannot be looked at, as during an outage of NFS, counts as unchanged.
func (l *Location[T]) Scan(ctx context.Context) {
	var paths []string
	if paths, l.Warnings, l.Err = l.List(); unanswered(l.Err) {
		return
	}
	gone := l.entries
	l.entries = nil
	for _, path := range paths {
		stamp, err := l.Stamp(path)
		i := slices.IndexFunc(gone, func(e *entry[T]) bool { return e.path == path })
		if i < 0 {
			l.entries = append(l.entries, &entry[T]{path: path, stamp: stamp, fault: ErrChanging})
			continue
		}
		e := gone[i]
		l.entries, gone = append(l.entries, e), slices.Delete(gone, i, i+1)
		if unanswered(err) && e.served != nil {
			continue
		}
		l.observe(ctx, e, stamp)
	}
	for _, e := range gone {
		l.withdraw(e)
	}
}

func unanswered(err error) bool { return err != nil && !errors.Is(err, fs.ErrNotExist) }

// Retry makes the next Scan open again each file that has a fault.
func (l *Location[T]) Retry() {
	for _, e := range l.entries {
		if e.fault != nil {
			e.fault = ErrChanging
		}
	}
}

// Reopen opens every file anew. What is served stays until its successor has passed its check.
func (l *Location[T]) Reopen(ctx context.Context) {
	for _, e := range l.entries {
		if !errors.Is(e.fault, ErrChanging) {
			l.abandonPending(e)
			l.open(ctx, e, false)
		}
	}
}

// Collect takes up the checks that have ended.
func (l *Location[T]) Collect() {
	for _, e := range l.entries {
		l.collect(e)
	}
}

// Files returns each path's state.
func (l *Location[T]) Files() []File[T] {
	files := make([]File[T], len(l.entries))
	for i, e := range l.entries {
		files[i] = File[T]{Path: e.path, Fault: e.fault}
		if e.served != nil {
			files[i].Served = e.served.item
		}
		if e.pending != nil && e.pending != e.served {
			files[i].Pending = e.pending.item
		}
	}
	return files
}

func (l *Location[T]) retire(o *opened[T]) {
	if o != nil {
		o.stop()
		l.retired[0] = append(l.retired[0], o)
	}
}

// Sweep closes the items whose grace is over. Call it before each Scan.
func (l *Location[T]) Sweep() (err error) {
	for _, o := range l.retired[graceScans-1] {
		<-o.checked
		err = errors.Join(err, o.item.Close())
	}
	copy(l.retired[1:], l.retired[:])
	l.retired[0] = nil
	return err
}

// Close closes every item.
func (l *Location[T]) Close() (err error) {
	for _, e := range l.entries {
		l.withdraw(e)
	}
	for range graceScans {
		err = errors.Join(err, l.Sweep())
	}
	return err
}
