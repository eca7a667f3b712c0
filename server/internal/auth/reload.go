package auth

import (
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// reloader holds a value that is loaded from files, and loads it again when they change. If that
// fails, as it does when a certificate has been written but not yet its key, the old value stays.
type reloader[T any] struct {
	paths []string
	load  func() (T, error)
	log   *slog.Logger

	mu sync.Mutex
	// fileState is the files' modification times and sizes at the last load.
	fileState string
	value     T
	// lastLoadFailed makes get try again even if fileState is unchanged, as it is after an
	// unreadable file has been fixed with chown or chmod.
	lastLoadFailed bool
}

func newReloader[T any](log *slog.Logger, load func() (T, error), paths ...string) (*reloader[T], error) {
	r := &reloader[T]{paths: paths, load: load, log: log}
	r.fileState = r.statFiles()
	var err error
	r.value, err = load()
	return r, err
}

func (r *reloader[T]) get() T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if state := r.statFiles(); state != r.fileState || r.lastLoadFailed {
		value, err := r.load()
		if err == nil {
			r.value = value
			r.log.Info("reloaded a changed file", "file", r.paths[0])
		} else if state != r.fileState {
			r.log.Error("cannot reload a changed file; its previous content stays in use", "error", err)
		}
		r.fileState, r.lastLoadFailed = state, err != nil
	}
	return r.value
}

func (r *reloader[T]) statFiles() (state string) {
	for _, path := range r.paths {
		if info, err := os.Stat(path); err == nil {
			state += fmt.Sprintln(info.ModTime().UnixNano(), info.Size())
		}
	}
	return state
}
