package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// reloading is a value that is read from files, and read again when they change. If that
// fails, as it does between the writes of a certificate and its key, the old value stays.
type reloading[T any] struct {
	paths []string
	load  func() (T, error)
	log   *slog.Logger

	mu    sync.Mutex
	stamp string
	value T
	// failed makes get try again: a chown or chmod cures a file and leaves its stamp alone.
	failed bool
}

func newReloading[T any](log *slog.Logger, load func() (T, error), paths ...string) (*reloading[T], error) {
	r := &reloading[T]{paths: paths, load: load, log: log}
	r.stamp = r.currentStamp()
	var err error
	r.value, err = load()
	return r, err
}

func (r *reloading[T]) get() T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if stamp := r.currentStamp(); stamp != r.stamp || r.failed {
		value, err := r.load()
		if err == nil {
			r.value = value
			r.log.Info("read again", "file", r.paths[0])
		} else if stamp != r.stamp {
			r.log.Error("keeping what was read before", "error", err)
		}
		r.stamp, r.failed = stamp, err != nil
	}
	return r.value
}

func (r *reloading[T]) currentStamp() (stamp string) {
	for _, path := range r.paths {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprintln(info.ModTime().UnixNano(), info.Size())
		}
	}
	return stamp
}

func newTLSConfig(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	certificate, err := newReloading(log, func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("%s and %s: %w; give a PEM certificate and its unencrypted key", certFile, keyFile, err)
		}
		return &pair, nil
	}, certFile, keyFile)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate.get(), nil },
	}, nil
}
