package server

import (
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const maxMisses = 500

// missRecord remembers the images most recently asked for and not found.
type missRecord struct {
	mu     sync.Mutex
	recent []api.Miss
}

// add reports whether the name is new to the record.
func (m *missRecord) add(name, client string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	miss := api.Miss{Name: name, Requests: 1, LastAsked: time.Now().UTC(), LastClient: client}
	if i := slices.IndexFunc(m.recent, func(known api.Miss) bool { return known.Name == name }); i >= 0 {
		miss.Requests += m.recent[i].Requests
		m.recent = slices.Delete(m.recent, i, i+1)
	}
	m.recent = slices.Insert(m.recent[:min(len(m.recent), maxMisses-1)], 0, miss)
	return miss.Requests == 1
}

func (m *missRecord) list() api.Misses {
	m.mu.Lock()
	defer m.mu.Unlock()
	return api.Misses{Images: append([]api.Miss{}, m.recent...)}
}

func (s *Server) recordMiss(r *http.Request, name string) {
	name = clip(name)
	if s.misses.add(name, clientAddress(r)) {
		s.log.Warn("asked for an image that is not here", "image", name, "client", clientAddress(r))
	}
}

func clientAddress(r *http.Request) string {
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		return host
	}
	return r.RemoteAddr
}
