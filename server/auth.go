package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/tg123/go-htpasswd"
	"golang.org/x/sync/semaphore"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// Plain-text entries are left out: a mistyped hash would become a password.
var hashFormats = []htpasswd.PasswdParser{htpasswd.AcceptBcrypt, htpasswd.AcceptMd5, htpasswd.AcceptSha, htpasswd.AcceptCryptSha}

// passwordEntry matches a user and a whole hash in one of those formats, and then nginx's optional
// comment. The library takes a cut or commented hash without a word, and no password matches it.
var passwordEntry = regexp.MustCompile(
	`^([^:]+:(?:\$2[abxy]?\$\d\d\$[^:\s]{53}|\$(?:apr)?1\$[^:$]*\$[^:\s]{22}|\{SHA\}[^:\s]{28}|\$5\$[^:]*\$[^:\s]{43}|\$6\$[^:]*\$[^:\s]{86}))(?::.*)?$`)

// passwords checks basic credentials against an htpasswd file.
type passwords struct {
	file *reloading[*passwordFile]
	// hashing lets one slow hash run at a time, so that guesses cannot starve transfers.
	hashing *semaphore.Weighted
}

type passwordFile struct {
	users *htpasswd.File
	// accepted holds salted digests of credentials that passed: bcrypt on every blob request
	// would take longer than the blob.
	salt     string
	accepted sync.Map
}

func newPasswords(path string, log *slog.Logger) (*passwords, error) {
	file, err := newReloading(log, func() (*passwordFile, error) { return readPasswordFile(path) }, path)
	return &passwords{file: file, hashing: semaphore.NewWeighted(1)}, err
}

func readPasswordFile(path string) (*passwordFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; make the password file with `htpasswd -cB FILE USER`", err)
	}
	defer file.Close()
	text, err := metadata.ReadText(file, metadata.MaxDocumentSize)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var entries []string
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		// The library's own error would quote the line, which may be a password.
		entry := passwordEntry.FindStringSubmatch(line)
		malformed := entry == nil
		if !malformed {
			line = entry[1]
		}
		if _, err := htpasswd.NewFromReader(strings.NewReader(line), hashFormats, func(error) { malformed = true }); err != nil || malformed {
			return nil, fmt.Errorf("%s: line %d is not user:hash; write it with `htpasswd -B`", path, i+1)
		}
		entries = append(entries, line)
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s names no user; add one with `htpasswd -B`", path)
	}
	users, err := htpasswd.NewFromReader(strings.NewReader(strings.Join(entries, "\n")), hashFormats, nil)
	return &passwordFile{users: users, salt: rand.Text()}, err
}

func (p *passwords) match(ctx context.Context, user, password string) bool {
	file := p.file.get()
	key := sha256.Sum256([]byte(file.salt + user + ":" + password))
	if _, accepted := file.accepted.Load(key); accepted {
		return true
	}
	if p.hashing.Acquire(ctx, 1) != nil {
		return false
	}
	defer p.hashing.Release(1)
	if _, accepted := file.accepted.Load(key); !accepted && !file.users.Match(user, password) {
		return false
	}
	file.accepted.Store(key, true)
	return true
}

// protect asks for credentials on every request that is not open.
func (p *passwords) protect(next http.Handler, open func(*http.Request) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, given := r.BasicAuth(); open(r) || given && p.match(r.Context(), user, password) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="upgrade-repo", charset="UTF-8"`)
		refuse(w, r, http.StatusUnauthorized, "this server needs a valid user name and password")
	})
}
