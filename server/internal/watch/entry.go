package watch

import (
	"context"
	"errors"
	"time"
)

// retryPause is the time after which a file that could not be opened is tried again, changed or
// not. The cause may lie elsewhere, such as in its owner or in a list of checksums.
const retryPause = 10 * time.Second

// ErrChanging is the fault of a file that has not stayed the same from one scan to the next.
var ErrChanging = errors.New("it is still being written, and is served once it has stopped changing")

// entry is the state of one path.
type entry[T Item] struct {
	path  string
	stamp Stamp
	// served is in use. pending is under its check, and then takes the place of served. What was
	// there at the start is both at once.
	served, pending *opened[T]
	// fault says why the file in its present state is not served.
	fault error
	// retryAt is zero for a fault that only a change or a reload can cure.
	retryAt time.Time
}

// opened is an Item with the state of its check.
type opened[T Item] struct {
	item T
	stop context.CancelFunc
	// err may be read once checked is closed.
	checked chan struct{}
	err     error
}

// observe takes one scan's stamp. A file is opened once it has the same stamp twice in a row.
func (l *Location[T]) observe(ctx context.Context, e *entry[T], stamp Stamp) {
	changing := errors.Is(e.fault, ErrChanging)
	switch {
	case !stamp.equal(e.stamp):
		l.abandonPending(e)
		// A file that was only touched, or was replaced by a rename, is served until its successor is
		// ready. One that is being overwritten has nothing left to serve.
		if changing && e.served != nil && !e.served.item.Intact(ctx) {
			l.withdraw(e)
		}
		e.stamp, e.fault, e.retryAt = stamp, ErrChanging, time.Time{}
	case changing, !e.retryAt.IsZero() && time.Now().After(e.retryAt):
		l.open(ctx, e, false)
	}
}

func (l *Location[T]) open(ctx context.Context, e *entry[T], atStart bool) {
	item, err := l.Open(ctx, e.path, atStart)
	if e.fault, e.retryAt = err, (time.Time{}); err != nil {
		e.retryAt = time.Now().Add(retryPause)
		l.withdraw(e)
		return
	}
	o := &opened[T]{item: item, checked: make(chan struct{})}
	ctx, o.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		o.err = item.Check(ctx)
		close(o.checked)
		l.OnChecked()
	}()
	if e.pending = o; atStart {
		e.served = o
	}
}

// collect acts on the entry's check, if that has ended.
func (l *Location[T]) collect(e *entry[T]) {
	if e.pending == nil {
		return
	}
	select {
	case <-e.pending.checked:
	default:
		return
	}
	if e.fault = e.pending.err; e.fault != nil {
		l.withdraw(e)
		return
	}
	if e.served != e.pending {
		l.retire(e.served)
	}
	e.served, e.pending = e.pending, nil
}

func (l *Location[T]) abandonPending(e *entry[T]) {
	if e.pending != e.served {
		l.retire(e.pending)
	}
	e.pending = nil
}

func (l *Location[T]) withdraw(e *entry[T]) {
	l.abandonPending(e)
	l.retire(e.served)
	e.served = nil
}
