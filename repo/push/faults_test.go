package push

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// cutConnection stands for a connection that is closed with no answer.
const cutConnection = 0

func refuse(w http.ResponseWriter, r *http.Request, status int, code string) {
	_, _ = io.Copy(io.Discard, r.Body)
	if status == cutConnection {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(status)
	if code == "" {
		_, _ = io.WriteString(w, "<html>\r\n<body>refused</body></html>")
	} else {
		_, _ = io.WriteString(w, `{"errors":[{"code":"`+code+`","message":"its own\nwords\u001b[2J"}]}`)
	}
}

func TestARerunIsAdvisedOnlyWhereItCanHelp(t *testing.T) {
	_, release := repotest.Sample()
	for _, test := range []struct {
		status     int
		code, says string
		rerun      bool
	}{
		{http.StatusBadGateway, "", "502 Bad Gateway", true},
		{http.StatusInternalServerError, "UNKNOWN", "(UNKNOWN: its own words [2J)", true},
		{http.StatusNotFound, "BLOB_UPLOAD_UNKNOWN", "sending a blob of", true},
		{http.StatusTooManyRequests, "TOOMANYREQUESTS", "once its rate limit allows", true},
		{cutConnection, "", "sending a blob of", true},
		{http.StatusRequestEntityTooLarge, "", "client_max_body_size", false},
		{http.StatusInsufficientStorage, "", "free some of the registry's storage", false},
		{http.StatusMethodNotAllowed, "UNSUPPORTED", "read-only", false},
		{http.StatusForbidden, "DENIED", "its own words", false},
		{http.StatusPreconditionFailed, "DENIED", "quotas", false},
		{http.StatusBadRequest, "NAME_INVALID", "NAME_INVALID", false},
		{http.StatusNotImplemented, "", "501", false},
	} {
		_, err := pushTo(t, release, Options{}, func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPatch {
				w.Header().Set("Retry-After", "3600")
				refuse(w, r, test.status, test.code)
			}
			return r.Method == http.MethodPatch
		})
		require.ErrorContains(t, err, test.says)
		assert.Equal(t, test.rerun, strings.Contains(err.Error(), "run it again"), err)
		assert.NotRegexp(t, "[\n\x1b<?]|/uploads/", err.Error())
	}
}

func TestOneFaultInAnyRequestIsOutlasted(t *testing.T) {
	_, release := repotest.Sample()
	release.Archives = release.Archives[:1]
	for _, request := range []string{"GET /v2/", "GET /manifests/", "HEAD /blobs/", "POST /uploads/", "PATCH /uploads/", "PUT /uploads/", "PUT /manifests/"} {
		method, path, _ := strings.Cut(request, " ")
		for _, status := range []int{http.StatusTooManyRequests, http.StatusBadGateway} {
			var refused atomic.Bool
			result, err := pushTo(t, release, Options{}, func(w http.ResponseWriter, r *http.Request) bool {
				now := r.Method == method && strings.Contains(r.URL.Path, path) && !refused.Swap(true)
				if now {
					refuse(w, r, status, "")
				}
				return now
			})
			require.NoError(t, err, request)
			assert.True(t, refused.Load(), request)
			assert.NotEmpty(t, result.Images[0].Digest)
		}
	}
}
