package servertest

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// InProcess is a server with a lazy index that is called without a network.
type InProcess struct {
	*server.Server
	// Log receives the server's debug log.
	Log *bytes.Buffer
}

// NewInProcess returns an InProcess server of the source at location.
func NewInProcess(t *testing.T, location string) InProcess {
	t.Helper()
	log := &bytes.Buffer{}
	return InProcess{Log: log, Server: New(t, server.Config{
		Releases: []server.Release{OpenRelease(t, location)}, LazyIndex: true,
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})}
}

// Answer returns the answer to a request with no body.
func (s InProcess) Answer(method, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	s.ServeHTTP(answer, httptest.NewRequest(method, path, nil))
	return answer
}

// Text returns the body of the answer to a GET.
func (s InProcess) Text(path string) string { return s.Answer(http.MethodGet, path).Body.String() }
