// Package outfile guards every file that a flag or an argument asks to have written. A writer may
// replace its own earlier output, but never a file that it reads or one of another kind.
package outfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
)

// ErrRefused marks a path that holds something which the writer did not make.
var ErrRefused = errors.New("refusing to overwrite")

// Kind describes what a writer makes.
type Kind struct {
	// Name completes "it is not ...", as in "a list of images".
	Name string
	// Recognize reports whether a file that is not empty is such output. It reads no more than it needs.
	Recognize func(file *io.SectionReader) bool
}

// Check returns ErrRefused unless path is free, an empty file, earlier output, or a stream such as
// a pipe, a terminal or stdout. It also refuses each of the sources, through whatever link it is
// reached. A source may be "-" for stdin; one that is no local file is ignored. A path with no
// directory to hold it is an error too.
//
// Call it before the work starts. WriteFile and Replace check again when they act.
func (k Kind) Check(path string, sources ...string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return checkPlace(path)
	case err != nil:
		return cannotRead(path, err)
	case isPipeOrTerminal(info):
		return nil
	}
	if err := refuseSources(path, info, sources); err != nil {
		return err
	}
	switch {
	case standardStream(info) != nil:
		return nil
	case !info.Mode().IsRegular():
		return Refuse(path, "it is not a file")
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return cannotRead(path, err)
	}
	defer file.Close()
	if !k.Recognize(io.NewSectionReader(file, 0, info.Size())) {
		return Refuse(path, "it is not "+k.Name)
	}
	return nil
}

// checkPlace fails for a free path that cannot be created, before the work for it is done.
func checkPlace(path string) error {
	if path == "" {
		return errors.New("the output's name is empty; give the name of a file")
	}
	dir, _ := filepath.Split(path)
	if _, err := os.Stat(dir + "."); err != nil {
		return cannotWrite(path, err)
	}
	return nil
}

// CheckStdout refuses a stdout that the shell has redirected to one of the sources.
func CheckStdout(sources ...string) error {
	info, err := os.Stdout.Stat()
	if err != nil {
		return err
	}
	return refuseSources("stdout", info, sources)
}

func refuseSources(path string, info fs.FileInfo, sources []string) error {
	if isPipeOrTerminal(info) {
		return nil
	}
	for _, source := range sources {
		sourceInfo, err := os.Stat(source)
		if source == "-" {
			sourceInfo, err = os.Stdin.Stat()
		}
		if err == nil && os.SameFile(info, sourceInfo) {
			return Refuse(path, "this command reads it")
		}
	}
	return nil
}

// Refuse returns ErrRefused for a writer that has rules of its own.
func Refuse(path, reason string) error {
	return fmt.Errorf("%w %s: %s; give another name, or move it away", ErrRefused, path, reason)
}

func cannotRead(path string, err error) error {
	return fmt.Errorf("%s: cannot see what would be overwritten: %w; give another name", path, readerr.WithoutPath(err))
}

func cannotWrite(path string, err error) error {
	return fmt.Errorf("%s: cannot write there: %w; check its directory", path, readerr.WithoutPath(err))
}

// isPipeOrTerminal is false for a block device, which holds data.
func isPipeOrTerminal(info fs.FileInfo) bool {
	return info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0
}

// standardStream returns stdout or stderr if it leads to this file. Opening /dev/stdout anew
// would empty a log that the shell appends to.
func standardStream(info fs.FileInfo) *os.File {
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		if streamInfo, err := stream.Stat(); err == nil && os.SameFile(info, streamInfo) {
			return stream
		}
	}
	return nil
}
