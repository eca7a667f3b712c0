//go:build integration

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/browser"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// openBody asks for a path on a connection of its own, and reads only the header. Closing the
// result closes the connection.
func openBody(t *testing.T, address, path string) io.ReadCloser {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	// Left alone, the buffer would grow as the client reads, and take in all the rest.
	require.NoError(t, conn.(*net.TCPConn).SetReadBuffer(64<<10))
	_, err = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: repo\r\nUser-Agent: %s\r\n\r\n", path, markup)
	require.NoError(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // Closing it would read the rest.
	require.NoError(t, err)
	return struct {
		io.Reader
		io.Closer
	}{response.Body, conn}
}

// trickle reads at about 40 KiB/s, and the rest at once when told to hurry.
func trickle(body io.Reader, hurry <-chan struct{}) error {
	for {
		select {
		case <-hurry:
			_, err := io.Copy(io.Discard, body)
			return err
		case <-time.After(100 * time.Millisecond):
			if _, err := io.CopyN(io.Discard, body, 4<<10); err != nil {
				return err
			}
		}
	}
}

func TestPageShowsEachStateOfAClient(t *testing.T) {
	// The server's send queue takes the whole layer, and only a part of the file.
	release, large := withLargeLayer(markupRelease(), 2<<20)
	release.Files["long"] = make([]byte, 24<<20)
	served := harness.Serve(t, release.Dir(t), "--stall-after", "8s")
	served.AwaitOK(t, "/readyz/registry")
	tab := browser.Open(t)
	tab.Do(chromedp.Navigate(served.URL + "/#/activity"))
	tab.Await("#view", "Nothing is being fetched", "Every image that was asked for is here")

	layer := large.Images[0].Layers[0].DiffID()
	pull := openBody(t, served.Address, "/v2/rancher/large/blobs/"+layer.String())
	short, long := openBody(t, served.Address, "/harvester-iso/"+large.Path()), openBody(t, served.Address, "/harvester-iso/long")
	running, ended := card("Transfers")+" tr", card("Recently ended")+" tr"
	tab.Await(running, "127.0.0.1", "rancher/large "+layer.Encoded()[:12], "% of 2.0 MiB", "stalled")
	tab.Await(running, "long", "0% of 24.0 MiB", "stalled")
	tab.Await(card("Clients")+" tr", "127.0.0.1", markup, "3 of 3 stalled")
	tab.Await(".figures", "Stalled3")
	assert.Empty(t, tab.Texts(ended))
	assertFitsAPhone(t, tab)

	hurry, pulled := make(chan struct{}), make(chan error, 1)
	go func() { pulled <- trickle(pull, hurry) }()
	tab.Await(running, "rancher/large", "KiB/s")
	tab.Await(card("Clients")+" tr", "2 of 3 stalled")

	close(hurry)
	require.NoError(t, <-pulled)
	tab.Await(ended, "rancher/large", "2.0 MiB", "done")
	tab.Await(card("Recently ended"), "acknowledged every byte")

	_, err := io.CopyN(io.Discard, short, 1<<20)
	require.NoError(t, errors.Join(err, short.Close(), long.Close()))
	tab.Await(ended, large.Path(), "cut at 5")
	tab.Await(ended, "long", "cut at 0%")
	tab.Await(card("Clients")+" tr", "idle")
	assert.Equal(t, []string{"1", "2"}, tab.Texts(card("Clients") + " td")[2:4], "done and cut")

	openBody(t, served.Address, "/v2/team/"+url.PathEscape(markup)+"/manifests/v1")
	tab.Await(card("Asked for and not found")+" tr", "team/"+markup+":v1", "127.0.0.1")
	assert.Empty(t, tab.Texts("main img"))
}

// Behind another program's HTTP server, as outside Linux, acknowledgements cannot be seen.
func TestPageDoesNotSayDoneOfWhatWasOnlyWritten(t *testing.T) {
	release := markupRelease()
	release.Files["long"] = make([]byte, 24<<20)
	handler, err := server.New(server.Config{Sources: []string{release.Dir(t)}, CacheDir: t.TempDir(), LazyIndex: true, StallAfter: time.Hour})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, handler.Close()) })
	front := httptest.NewServer(handler)
	t.Cleanup(front.Close)
	tab := browser.Open(t)

	tab.Do(chromedp.Navigate(front.URL + "/#/activity"))
	body := openBody(t, front.Listener.Addr().String(), "/harvester-iso/long")
	tab.Await(card("Transfers")+" tr", "long", "waiting")
	_, err = io.Copy(io.Discard, body)
	require.NoError(t, err)
	tab.Await(card("Recently ended"), "24.0 MiBwritten", "cannot see whether they arrived")
	assert.Empty(t, tab.Texts(card("Recently ended")+" .good"))

	tab.Click(viewTab("release"))
	tab.Await(card("Commands"), "Staging needs isotool for linux/amd64")
}
