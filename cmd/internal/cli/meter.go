package main

import "sync/atomic"

// byteMeter carries a library's progress callbacks to showProgress.
type byteMeter struct{ done, total atomic.Int64 }

func (m *byteMeter) set(done, total int64) {
	m.done.Store(done)
	m.total.Store(total)
}

func (m *byteMeter) read() (done, total int64) { return m.done.Load(), m.total.Load() }
