package watch

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// textItem is a file's content as it was opened.
type textItem struct {
	text           string
	intact, closed bool
}

func (*textItem) Check(context.Context) error   { return nil }
func (i *textItem) Intact(context.Context) bool { return i.intact }
func (i *textItem) Close() error                { i.closed = true; return nil }

// watched is a Location of one file, whose listing and opening can be made to fail.
type watched struct {
	Location[*textItem]
	t                *testing.T
	path             string
	listErr, openErr error
}

func watchFile(t *testing.T) (*watched, *textItem) {
	w := &watched{t: t, path: filepath.Join(t.TempDir(), "file")}
	w.List = func() (paths, warnings []string, err error) {
		if w.listErr != nil {
			return nil, nil, w.listErr
		}
		return []string{w.path}, nil, nil
	}
	w.Stamp, w.OnChecked = func(path string) (Stamp, error) { return StampOf(path) }, func() {}
	w.Open = func(_ context.Context, path string, _ bool) (*textItem, error) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return &textItem{text: string(text)}, w.openErr
	}
	w.write("first")
	require.Empty(t, w.Start(t.Context()))
	t.Cleanup(func() { assert.NoError(t, w.Close()) })
	return w, w.Served()[0]
}

func (w *watched) write(text string) { require.NoError(w.t, os.WriteFile(w.path, []byte(text), 0o644)) }

func (w *watched) scan() []File[*textItem] {
	require.NoError(w.t, w.Sweep())
	w.Scan(w.t.Context())
	synctest.Wait()
	w.Collect()
	return w.Files()
}

func TestAFileIsOpenedOnlyOnceItHasStoppedChanging(t *testing.T) {
	for _, intact := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			w, first := watchFile(t)
			first.intact = intact
			w.write("s")
			assert.Equal(t, File[*textItem]{Path: w.path, Served: first, Fault: ErrChanging}, w.scan()[0])
			w.write("sec")
			file := w.scan()[0]
			assert.ErrorIs(t, file.Fault, ErrChanging)
			assert.Equal(t, intact, file.Served == first)
			w.write("second")
			w.scan()
			assert.Equal(t, "second", w.scan()[0].Served.text)

			assert.False(t, first.closed, "requests may still be on their way to it")
			for range graceScans {
				w.scan()
			}
			assert.True(t, first.closed)
		})
	}
}

func TestAnOutageRemovesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, first := watchFile(t)
		w.listErr = syscall.ESTALE
		assert.Same(t, first, w.scan()[0].Served)
		assert.ErrorIs(t, w.Err, syscall.ESTALE)

		w.listErr, w.Stamp = nil, func(string) (Stamp, error) { return nil, syscall.EIO }
		assert.Equal(t, File[*textItem]{Path: w.path, Served: first}, w.scan()[0])

		w.listErr = os.ErrNotExist
		assert.Empty(t, w.scan())
	})
}

func TestAFileThatCouldNotBeOpenedIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := watchFile(t)
		w.openErr = os.ErrPermission
		w.write("second")
		w.scan()
		assert.Equal(t, File[*textItem]{Path: w.path, Fault: os.ErrPermission}, w.scan()[0])
		w.openErr = nil
		assert.Nil(t, w.scan()[0].Served)
		time.Sleep(2 * retryPause)
		assert.Equal(t, "second", w.scan()[0].Served.text)
	})
}
