// Package auth holds the server's credentials: the htpasswd file that it checks clients against,
// and its TLS certificate. Both are read again when their files change.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"log/slog"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

// Passwords checks HTTP basic credentials against an htpasswd file.
type Passwords struct {
	users *reloader[*cachedUsers]
	// hashing lets one password hash run at a time, so that a flood of wrong passwords cannot
	// take the CPU from transfers.
	hashing *semaphore.Weighted
}

// cachedUsers remembers the credentials that matched, as salted digests, because running bcrypt
// for every blob request would take longer than sending the blob. A reload starts a new cache.
type cachedUsers struct {
	userTable
	salt     string
	accepted sync.Map
}

// LoadPasswords reads the htpasswd file at path.
func LoadPasswords(path string, log *slog.Logger) (*Passwords, error) {
	users, err := newReloader(log, func() (*cachedUsers, error) {
		table, err := readHtpasswd(path, log)
		return &cachedUsers{userTable: table, salt: rand.Text()}, err
	}, path)
	if err != nil {
		return nil, err
	}
	return &Passwords{users: users, hashing: semaphore.NewWeighted(1)}, nil
}

// Require answers 401 to a request without valid credentials, unless isPublic is true of it.
func (p *Passwords) Require(next http.Handler, isPublic func(*http.Request) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, given := r.BasicAuth(); isPublic(r) || given && p.match(r.Context(), user, password) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="upgrade-repo", charset="UTF-8"`)
		respond.Error(w, r, http.StatusUnauthorized, "this server needs a valid user name and password")
	})
}

func (p *Passwords) match(ctx context.Context, user, password string) bool {
	users := p.users.get()
	key := sha256.Sum256([]byte(users.salt + user + ":" + password))
	if _, accepted := users.accepted.Load(key); accepted {
		return true
	}
	if p.hashing.Acquire(ctx, 1) != nil {
		return false
	}
	defer p.hashing.Release(1)
	// Another request may have checked the same credentials while this one waited.
	if _, accepted := users.accepted.Load(key); !accepted && !users.match(user, password) {
		return false
	}
	users.accepted.Store(key, true)
	return true
}
