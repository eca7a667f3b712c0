package isotool

import (
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
)

const someDate = "Thu, 01 Jan 2026 00:00:00 GMT"

// impatientClient is for tests of stalls. A loaded machine may trip it too, so they allow many tries.
func impatientClient(t *testing.T) *http.Client {
	t.Helper()
	client, err := NewHTTPClient(ClientOptions{StallTimeout: 300 * time.Millisecond})
	require.NoError(t, err)
	return client
}

func TestURLNeedsFewRequests(t *testing.T) {
	want := masteredTree(t)[largeFile].Data
	o := newOrigin(t, gunzip(t, "harvester.iso"))
	source := open(t, o.url)
	assert.EqualValues(t, 1, o.requests.Swap(0), "opening")

	_, err := io.Copy(io.Discard, openFile(t, source, largeFile))
	require.NoError(t, err)
	assert.EqualValues(t, 1, o.requests.Swap(0), "one copy")

	requireContent(t, want, source, largeFile)
	assert.LessOrEqual(t, o.requests.Swap(0), int64(3), "reads in order")

	file := openFile(t, source, largeFile)
	for off := 0; off+1000 < len(want); off += 1003 {
		var span bytes.Buffer
		_, err := file.CopyRange(&span, int64(off), 1000)
		require.NoError(t, err)
		require.Equal(t, want[off:off+1000], span.Bytes())
	}
	assert.LessOrEqual(t, o.requests.Load(), int64(6), "spans with small gaps")
}

func TestURLResumesAfterResetsStallsAndBusyAnswers(t *testing.T) {
	want := masteredTree(t)[largeFile].Data
	for name, m := range map[string]behaviour{
		"resets": cuttingAfter(70_001),
		"stall":  inTurn(stallingAfter(100_000), normally),
		"busy":   inTurn(answering(http.StatusServiceUnavailable), cuttingAfter(0), normally),
	} {
		t.Run(name, func(t *testing.T) {
			o := newOrigin(t, gunzip(t, "harvester.iso"))
			source := openWith(t, o.url, Options{HTTPClient: impatientClient(t), retry: httpio.Limits{Tries: 10, FirstPause: time.Millisecond}})
			o.behave(m)
			var got bytes.Buffer
			_, err := io.Copy(&got, openFile(t, source, largeFile))
			require.NoError(t, err)
			assert.True(t, bytes.Equal(want, got.Bytes()))
			assert.Zero(t, source.ReadErrors())
		})
	}
}

func TestURLResumesItsFirstRead(t *testing.T) {
	want := masteredTree(t)[largeFile].Data
	for name, m := range map[string]behaviour{
		"resets":             cuttingAfter(20_001),
		"stall":              inTurn(stallingAfter(100), normally),
		"busy":               inTurn(answering(http.StatusServiceUnavailable), cuttingAfter(0), normally),
		"a cache that fills": inTurn(cuttingAfter(1000), ignoringRange, normally),
	} {
		t.Run(name, func(t *testing.T) {
			o := newOrigin(t, gunzip(t, "harvester.iso"))
			o.behave(m)
			source := openWith(t, o.url, Options{HTTPClient: impatientClient(t), retry: httpio.Limits{Tries: 10, FirstPause: time.Millisecond}})
			requireContent(t, want, source, largeFile)
		})
	}
}

func TestURLThatStaysBrokenIsAFaultUntilItIsBack(t *testing.T) {
	for name, m := range map[string]behaviour{
		"gone": answering(http.StatusNotFound), "failing": answering(http.StatusBadGateway),
		"resetting": cuttingAfter(0), "silent": stallingAfter(0), "without ranges": ignoringRange,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOrigin(t, gunzip(t, "harvester.iso"))
			source := openWith(t, o.url, Options{HTTPClient: impatientClient(t), retry: quickRetries})
			o.behave(m)
			_, err := fs.ReadFile(source, largeFile)
			requireFault(t, err)
			requireHealth(t, source, ErrRead)
			o.behave(normally)
			requireHealth(t, source, nil)
		})
	}
}

func TestURLThatChangesIsNeverMixedIn(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	for name, test := range map[string]struct {
		before, after string
		size          int
	}{
		"etag":   {`"one"`, `"two"`, len(image)},
		"date":   {someDate, strings.Replace(someDate, "00:00:00", "00:00:01", 1), len(image)},
		"size":   {"", "", len(image) - 1},
		"shrunk": {"", "", 100},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOrigin(t, image)
			o.publish(image, test.before)
			source := open(t, o.url)
			assert.Equal(t, test.before, source.Validator())
			file := openFile(t, source, largeFile)
			_, err := file.Read(make([]byte, 10))
			require.NoError(t, err)

			o.publish(make([]byte, test.size), test.after)
			got, err := io.ReadAll(file)
			require.ErrorIs(t, err, ErrChanged)
			assert.NotContains(t, string(got), "\x00")
			requireHealth(t, source, ErrChanged)
		})
	}
}

func TestIfMatchHoldsAURLToOneVersion(t *testing.T) {
	o := newOrigin(t, gunzip(t, "harvester.iso"))
	openWith(t, o.url, Options{IfMatch: `"one"`})
	openWith(t, o.url, Options{IfMatch: `one`})
	for _, stale := range []string{`"zero"`, someDate} {
		_, err := Open(t.Context(), o.url, Options{IfMatch: stale})
		assert.ErrorIs(t, err, ErrChanged)
	}
}

func TestURLErrorsGiveTheNextStepAndNoSecret(t *testing.T) {
	o := newOrigin(t, gunzip(t, "harvester.iso"))
	location := strings.Replace(o.url, "://", "://admin:hunter2@", 1) + "?token=hunter2"
	assert.Equal(t, o.url, open(t, location).Name())
	for says, m := range map[string]behaviour{
		"does not answer Range": ignoringRange,
		"check the credentials": answering(http.StatusUnauthorized),
		"404 Not Found":         answering(http.StatusNotFound),
		"closed the connection": func(http.ResponseWriter, *http.Request, http.HandlerFunc) { panic(http.ErrAbortHandler) },
	} {
		o.behave(m)
		_, err := Open(t.Context(), location, Options{retry: quickRetries})
		require.ErrorContains(t, err, says)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := Open(t.Context(), "http://admin:hun%ter2@127.0.0.1/x.iso", Options{})
	require.ErrorContains(t, err, "not a valid URL")
	assert.NotContains(t, err.Error(), "ter2")
}
