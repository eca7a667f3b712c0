package httpio

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
)

// ErrChanged marks a file that was replaced on the server between two requests. It is the same
// error as isotool.ErrChanged.
var ErrChanged = readerr.ErrChanged

// Version identifies the content behind a URL, as far as the server tells.
type Version struct {
	// Validator is a strong ETag, else the Last-Modified date, else empty.
	Validator string
	// Size is the length of the whole file. It is 0 or less while it is unknown.
	Size int64
}

// check compares an answer with the version, and fills in what was unknown. It looks at the
// answer's own headers, since some servers and caches ignore conditional requests.
func (v *Version) check(header http.Header, size int64) error {
	switch {
	case v.Size > 0 && size >= 0 && size != v.Size:
		return fmt.Errorf("%w: it had %d bytes and now has %d; start again", ErrChanged, v.Size, size)
	case v.Validator == "":
		v.Validator = validatorOf(header)
	case !hasValidator(header, v.Validator):
		return fmt.Errorf("%w: its ETag or date was %s and is now %s; start again", ErrChanged, v.Validator, cmp.Or(validatorOf(header), "missing"))
	}
	if size >= 0 {
		v.Size = size
	}
	return nil
}

// validatorOf picks what If-Range accepts: a strong ETag, else the modification date.
func validatorOf(header http.Header) string {
	if etag := header.Get("ETag"); etag != "" && !strings.HasPrefix(etag, "W/") {
		return etag
	}
	return header.Get("Last-Modified")
}

// hasValidator also accepts an ETag whose quotes a shell has removed.
func hasValidator(header http.Header, validator string) bool {
	return strings.Trim(header.Get("ETag"), `"`) == strings.Trim(validator, `"`) || header.Get("Last-Modified") == validator
}
