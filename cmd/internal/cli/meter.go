package cli

import "sync/atomic"

// ByteMeter carries a library's progress callbacks to ShowProgress.
type ByteMeter struct{ done, total atomic.Int64 }

// Set records how many bytes are done.
func (m *ByteMeter) Set(done, total int64) {
	m.done.Store(done)
	m.total.Store(total)
}

// Read returns what was last set.
func (m *ByteMeter) Read() (done, total int64) { return m.done.Load(), m.total.Load() }
