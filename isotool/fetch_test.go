package isotool

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
)

type fetchTest struct {
	*testing.T
	*origin
	image []byte
	path  string
	opts  FetchOptions
}

func newFetchTest(t *testing.T) *fetchTest {
	image := gunzip(t, "harvester.iso")
	return &fetchTest{t, newOrigin(t, image), image, filepath.Join(t.TempDir(), "out.iso"), FetchOptions{SHA512: sumOf(image), retry: quickRetries}}
}

func (f *fetchTest) fetch() (Fetched, error) { return Fetch(f.Context(), f.url, f.path, f.opts) }

// interrupt leaves a download of n more bytes behind.
func (f *fetchTest) interrupt(n int) {
	f.Helper()
	f.behave(inTurn(cuttingAfter(n), answering(http.StatusBadGateway)))
	_, err := f.fetch()
	require.ErrorContains(f, err, "the next try resumes")
	require.NoFileExists(f, f.path)
	f.behave(normally)
}

func (f *fetchTest) requireSuccess() Fetched {
	f.Helper()
	result, err := f.fetch()
	require.NoError(f, err)
	requireContent(f, f.image, os.DirFS(filepath.Dir(f.path)), "out.iso")
	require.Equal(f, []string{f.path}, f.files())
	require.Equal(f, sumOf(f.image), result.SHA512)
	require.Equal(f, f.opts.SHA512 != "", result.Verified)
	return result
}

func (f *fetchTest) files() []string {
	names, err := filepath.Glob(f.path + "*")
	require.NoError(f, err)
	return names
}

func TestFetchCutAt40And80PercentMovesEachByteOnce(t *testing.T) {
	t.Run("in one run", func(t *testing.T) {
		f := newFetchTest(t)
		f.behave(cuttingAfter(len(f.image) * 4 / 10))
		f.requireSuccess()
		assert.EqualValues(t, 3, f.requests.Load())
		assert.EqualValues(t, len(f.image), f.sent.Load())
	})
	t.Run("in three", func(t *testing.T) {
		f := newFetchTest(t)
		f.interrupt(len(f.image) * 4 / 10)
		f.interrupt(len(f.image) * 4 / 10)
		f.requireSuccess()
		assert.EqualValues(t, len(f.image), f.sent.Load())
	})
}

// withoutLength ends the body by closing the connection, after at most n bytes.
func withoutLength(image []byte, n int) behaviour {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		w.Header().Set("Transfer-Encoding", "identity")
		_, _ = w.Write(image[:n])
	}
}

func TestFetchCopesWithAwkwardServers(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	for name, m := range map[string]behaviour{
		"ignores Range":     inTurn(cuttingAfter(1<<20), ignoringRange),
		"no length":         withoutLength(image, len(image)),
		"no length and cut": inTurn(withoutLength(image, 1<<20), withoutLength(image, len(image))),
		"stalls":            inTurn(stallingAfter(1<<20), normally),
		"busy":              inTurn(answering(http.StatusTooManyRequests), normally),
		"resumes too early": inTurn(cuttingAfter(1<<20), func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			r.Header.Set("Range", "bytes=4096-")
			serve(w, r)
		}),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFetchTest(t)
			f.opts.HTTPClient, f.opts.retry = impatientClient(t), httpio.Limits{Tries: 10, FirstPause: time.Millisecond}
			f.behave(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
				assert.Equal(t, http.MethodGet, r.Method)
				m(w, r, serve)
			})
			f.requireSuccess()
		})
	}
}

func TestFetchStartsOverWhenTheFileHasChanged(t *testing.T) {
	ignoringIfRange := func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		r.Header.Del("If-Range")
		serve(w, r)
	}
	for name, test := range map[string]struct {
		before, after string
		behaviour     behaviour
	}{
		"new ETag":         {`"one"`, `"two"`, normally},
		"new date":         {someDate, strings.Replace(someDate, "2026", "2027", 1), normally},
		"ignores If-Range": {`"one"`, `"two"`, ignoringIfRange},
		"no validator":     {"", "", normally},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFetchTest(t)
			f.opts.SHA512 = "" // so that nothing else could catch a mixture
			f.publish(f.image, test.before)
			f.interrupt(1 << 20)
			f.image = bytes.Clone(f.image)
			f.image[100] ^= 1
			f.publish(f.image, test.after)
			f.behave(test.behaviour)
			f.requireSuccess()
		})
	}
}

func TestFetchFinishesWhatWasKilledJustBeforeTheRename(t *testing.T) {
	f := newFetchTest(t)
	f.interrupt(1 << 20)
	require.NoError(t, os.WriteFile(f.path+".partial", f.image, 0o644))
	assert.Zero(t, f.requireSuccess().Transferred)

	f.requests.Store(0)
	f.requireSuccess()
	assert.Zero(t, f.requests.Load(), "a file that is there and right needs no request")
}

func TestFetchMismatchIsNotRetriedAndSparesTheOldFile(t *testing.T) {
	f := newFetchTest(t)
	old := f.image[:1<<16]
	require.NoError(t, os.WriteFile(f.path, old, 0o644))
	f.opts.SHA512 = sumOf(nil)
	_, err := f.fetch()
	mismatch, ok := errors.AsType[*MismatchError](err)
	require.True(t, ok, err)
	assert.Equal(t, sumOf(f.image), mismatch.Actual)
	assert.EqualValues(t, 1, f.requests.Load())
	assert.Equal(t, []string{f.path}, f.files())
	requireContent(t, old, os.DirFS(filepath.Dir(f.path)), "out.iso")
}

func loginPage(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
	_, _ = io.WriteString(w, "<html><body>Please sign in")
}

func TestFetchKeepsItsProgressWhenALoginPageGetsInTheWay(t *testing.T) {
	f := newFetchTest(t)
	f.interrupt(1 << 20)
	f.behave(loginPage)
	_, err := f.fetch()
	require.ErrorIs(t, err, ErrNotISO)
	f.behave(normally)
	assert.EqualValues(t, len(f.image)-1<<20, f.requireSuccess().Transferred)
}

func TestFetchGivesUp(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	for says, test := range map[string]struct {
		behaviour behaviour
		requests  int64
	}{
		"not an ISO image: it is a web page": {loginPage, 1},
		"404 Not Found":                      {answering(http.StatusNotFound), 1},
		"503 Service Unavailable":            {answering(http.StatusServiceUnavailable), 3},
		"started over 4 times":               {withoutLength(image, 1<<20), 10},
		"truncated on the server": {func(w http.ResponseWriter, r *http.Request, _ http.HandlerFunc) {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(image[:1<<20]))
		}, 1},
		"not enough free space": {func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
			w.Header().Set("Content-Length", "1000000000000000000")
			_, _ = w.Write(image)
		}, 1},
	} {
		f := newFetchTest(t)
		f.behave(test.behaviour)
		_, err := f.fetch()
		assert.ErrorContains(t, err, says)
		assert.Equal(t, test.requests, f.requests.Load(), says)
		assert.NoFileExists(t, f.path)
	}
}

func TestFetchRefusesBeforeTheFirstRequest(t *testing.T) {
	f := newFetchTest(t)
	other := flock.New(f.path + ".partial.lock")
	require.NoError(t, other.Lock())
	_, err := f.fetch()
	assert.ErrorContains(t, err, "another download is writing it")
	require.NoError(t, errors.Join(other.Unlock(), os.Remove(other.Path())))

	f.opts.SHA512 = "abc"
	_, err = f.fetch()
	assert.ErrorContains(t, err, "128")
	assert.Zero(t, f.requests.Load())
	assert.Empty(t, f.files())
}

// The files are spelled out, since a download that an older program left must still resume.
func TestFetchResumesFromTheReleasedPartialFormat(t *testing.T) {
	for _, sizeKnown := range []bool{true, false} {
		f, size := newFetchTest(t), -1
		if sizeKnown {
			size = len(f.image)
		}
		state := fmt.Sprintf(`{"url":%q,"validator":"\"one\"","size":%d,"volumeSize":%d}`, f.url, size, open(t, f.url).VolumeSize())
		for suffix, content := range map[string][]byte{".partial": f.image[:1<<20], ".partial.json": []byte(state), ".partial.lock": nil} {
			require.NoError(t, os.WriteFile(f.path+suffix, content, 0o644))
		}
		assert.EqualValues(t, len(f.image)-1<<20, f.requireSuccess().Transferred)
	}
}
