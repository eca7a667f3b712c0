//go:build unix

package outfile_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
)

var note = outfile.Kind{Name: "a note", Recognize: func(file *io.SectionReader) bool {
	start, _ := io.ReadAll(io.LimitReader(file, 5))
	return string(start) == "note:"
}}

func writeNew(w io.Writer) error {
	_, err := io.WriteString(w, "note: new")
	return err
}

func eachWriter(t *testing.T, test func(t *testing.T, write func(path string, sources ...string) error)) {
	for name, write := range map[string]func(string, ...string) error{
		"WriteFile": func(path string, sources ...string) error {
			return note.WriteFile(path, []byte("note: new"), sources...)
		},
		"Replace": func(path string, sources ...string) error { return note.Replace(path, writeNew, sources...) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			test(t, write)
		})
	}
}

func put(t *testing.T, name, content string) {
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
}

func holds(t *testing.T, name, content string) {
	t.Helper()
	data, err := os.ReadFile(name)
	require.NoError(t, err)
	require.Equal(t, content, string(data))
}

// redirect points a standard stream at a file, as a shell does.
func redirect(t *testing.T, stream **os.File, name string) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_APPEND, 0)
	require.NoError(t, err)
	before := *stream
	*stream = file
	t.Cleanup(func() { *stream = before; _ = file.Close() })
}

func TestWritesNewEmptyAndOwnFiles(t *testing.T) {
	eachWriter(t, func(t *testing.T, write func(string, ...string) error) {
		put(t, "empty", "")
		put(t, "own", "note: an older and longer one")
		for _, name := range []string{"new", "empty", "own"} {
			require.NoError(t, write(name, "https://example.invalid/a.iso", "absent", "."))
			holds(t, name, "note: new")
		}
	})
}

func TestRefusesSourcesAndOtherKindsThroughAnyLink(t *testing.T) {
	eachWriter(t, func(t *testing.T, write func(string, ...string) error) {
		for name, content := range map[string]string{"foreign": "a thesis", "source": "note: read", "stdin": "note: piped"} {
			put(t, name, content)
			if name == "stdin" {
				redirect(t, &os.Stdin, name)
			}
			require.NoError(t, errors.Join(os.Symlink(name, name+".symlink"), os.Link(name, name+".hardlink")))
			for _, path := range []string{name, name + ".symlink", name + ".hardlink"} {
				require.ErrorIs(t, write(path, "source", "-"), outfile.ErrRefused, path)
				holds(t, path, content)
			}
		}
		require.ErrorIs(t, write("."), outfile.ErrRefused)
	})
}

func TestWritesToStreams(t *testing.T) {
	eachWriter(t, func(t *testing.T, write func(string, ...string) error) {
		require.NoError(t, syscall.Mkfifo("pipe", 0o600))
		done := make(chan error)
		go func() { done <- write("pipe") }()
		holds(t, "pipe", "note: new")
		require.NoError(t, <-done)

		put(t, "log", "earlier lines\n")
		redirect(t, &os.Stderr, "log")
		require.NoError(t, write("log"))
		holds(t, "log", "earlier lines\nnote: new")
	})
}

func TestReplaceChecksAgainAndClearsOnlyItsOwnLeftovers(t *testing.T) {
	t.Chdir(t.TempDir())
	put(t, "out.partial-0123456789abcdef", "killed")
	put(t, "out.partial-backup-of-monday", "wanted")
	err := note.Replace("out", func(w io.Writer) error {
		put(t, "out", "a thesis")
		return writeNew(w)
	})
	require.ErrorIs(t, err, outfile.ErrRefused)
	holds(t, "out", "a thesis")
	left, err := filepath.Glob("*")
	require.NoError(t, err)
	require.Equal(t, []string{"out", "out.partial-backup-of-monday"}, left)
}
