package httpio

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const content = "0123456789"

// serving answers properly for a file with the given ETag.
func serving(etag, file string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", etag)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(file))
	}
}

// withRange answers as if the client had sent that Range header.
func withRange(value string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Range", value)
		serving(`"a"`, content)(w, r)
	}
}

// cutAfterFour promises the whole file and sends four bytes.
func cutAfterFour(etag string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", etag)
		w.Header().Set("Content-Length", "10")
		_, _ = io.WriteString(w, content[:4])
	}
}

func TestReader(t *testing.T) {
	proper, cut := serving(`"a"`, content), cutAfterFour(`"a"`)
	for name, test := range map[string]struct {
		request      Request
		first, later http.HandlerFunc
		want         string
		err          error
	}{
		"resumes":                    {Request{}, cut, proper, content, nil},
		"Range is dropped":           {Request{}, cut, withRange(""), content, nil},
		"range starts early":         {Request{}, cut, withRange("bytes=2-"), content, nil},
		"range ends early":           {Request{Offset: 2}, withRange("bytes=2-5"), proper, content[2:], nil},
		"range ends late":            {Request{Offset: 2, End: 5}, withRange("bytes=2-"), nil, content[2:5], nil},
		"End is past the file":       {Request{End: 100}, proper, nil, content, nil},
		"Offset is at the end":       {Request{Offset: 10}, proper, nil, "", nil},
		"range starts late":          {Request{}, cut, withRange("bytes=5-"), content[:4], ErrWrongRange},
		"new ETag":                   {Request{}, cut, serving(`"b"`, "abcdefghij"), content[:4], ErrChanged},
		"new weak ETag":              {Request{}, cutAfterFour(`W/"a"`), serving(`W/"b"`, "abcdefghij"), content[:4], ErrChanged},
		"new size":                   {Request{}, cut, serving(`"a"`, content+"x"), content[:4], ErrChanged},
		"shrunk to the offset":       {Request{}, cut, serving(`"a"`, content[:4]), content[:4], ErrChanged},
		"hangs up without an answer": {Request{}, cut, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, content[:4], errClosedEarly},
		"breaks without a new byte":  {Request{}, cut, cut, content[:4], errClosedEarly},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if requests.Add(1) == 1 {
					test.first(w, r)
				} else if assert.NotNil(t, test.later, "a second request") {
					test.later(w, r)
				}
			}))
			defer server.Close()
			test.request.URL, test.request.Limits = server.URL, Limits{Tries: 3}
			reader, err := Open(t.Context(), test.request)
			require.NoError(t, err)
			defer reader.Close()
			got, err := io.ReadAll(reader)
			assert.ErrorIs(t, err, test.err)
			assert.Equal(t, test.want, string(got))
		})
	}
}
