package auth

import (
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tg123/go-htpasswd"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
)

const maxHtpasswdSize = 1 << 20

// Plain-text passwords are not accepted, since a mistyped hash would then become a password.
var hashFormats = []htpasswd.PasswdParser{htpasswd.AcceptBcrypt, htpasswd.AcceptMd5, htpasswd.AcceptSha, htpasswd.AcceptCryptSha}

// completeHash matches a whole hash in one of hashFormats. The library checks only a hash's
// prefix, so it would load a truncated one and then silently refuse that user's password.
var completeHash = regexp.MustCompile(
	`^(?:\$2[abxy]\$\d\d\$\S{53}|\$(?:apr)?1\$[^$]*\$\S{22}|\{SHA\}[A-Za-z0-9+/]{27}=|\$5\$.*\$\S{43}|\$6\$.*\$\S{86})$`)

var (
	lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")
	// invisible removes what copying from a web page or joining files with DOS tools leaves behind.
	// It is applied to hashes, which never hold these characters, and not to user names.
	invisible = strings.NewReplacer("\u200b", "", "\ufeff", "", "\x1a", "")
)

// userTable is the users of an htpasswd file. The library holds their names in quoted form,
// because it trims Unicode spaces from the start of a line.
type userTable struct{ file *htpasswd.File }

func (t userTable) match(user, password string) bool {
	return t.file.Match(strconv.Quote(user), password)
}

// readHtpasswd never quotes the file in an error, since a malformed line may be a password.
func readHtpasswd(path string, log *slog.Logger) (userTable, error) {
	file, err := os.Open(path)
	if err != nil {
		return userTable{}, fmt.Errorf("%w; make the password file with `htpasswd -cB FILE USER`", err)
	}
	defer file.Close()
	text, err := textfile.ReadExact(file, maxHtpasswdSize)
	if err != nil {
		return userTable{}, fmt.Errorf("%s: %w", path, err)
	}
	var entries strings.Builder
	for i, line := range strings.Split(lineEnds.Replace(text), "\n") {
		if visible := strings.TrimSpace(invisible.Replace(line)); visible == "" || strings.HasPrefix(visible, "#") {
			continue
		}
		user, hash := splitEntry(line)
		if user == "" || !completeHash.MatchString(hash) {
			return userTable{}, fmt.Errorf("%s: line %d is not user:hash; write it with `htpasswd -B`", path, i+1)
		}
		if !isPrintable(user) {
			log.Warn("a user name has a character that is invisible or not UTF-8; clients must send it too", "file", path, "line", i+1)
		}
		fmt.Fprintf(&entries, "%s:%s\n", strconv.Quote(user), hash)
	}
	if entries.Len() == 0 {
		return userTable{}, fmt.Errorf("%s names no user; add one with `htpasswd -B`", path)
	}
	// The library accepts every hash that completeHash matches, so it needs no handler for bad lines.
	users, err := htpasswd.NewFromReader(strings.NewReader(entries.String()), hashFormats, nil)
	if err != nil {
		return userTable{}, fmt.Errorf("%s: %w", path, err)
	}
	return userTable{users}, nil
}

// splitEntry splits "user:hash", or nginx's "user:hash:comment". Before the user name it drops
// only indentation, and the byte order mark that is left when two files are joined.
func splitEntry(line string) (user, hash string) {
	user, rest, _ := strings.Cut(strings.TrimLeft(line, " \t\ufeff"), ":")
	hash, _, _ = strings.Cut(strings.TrimRightFunc(invisible.Replace(rest), unicode.IsSpace), ":")
	return user, hash
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}
