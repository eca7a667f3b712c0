package registry

import (
	"slices"
	"sync"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const maxMisses = 500

// Misses remembers the images that were most recently asked for and not found. The zero value
// is ready, and it is safe for concurrent use.
type Misses struct {
	mu     sync.Mutex
	recent []api.Miss
}

func (m *Misses) add(name, client string) (isNew bool) {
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

// List returns the misses, the most recent first.
func (m *Misses) List() api.Misses {
	m.mu.Lock()
	defer m.mu.Unlock()
	return api.Misses{Images: append([]api.Miss{}, m.recent...)}
}
