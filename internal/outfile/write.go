package outfile

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// partialMark gives an unfinished file a name that RKE2 does not import, so that its images
// folder is a safe destination.
const partialMark = ".partial-"

// WriteFile checks path and writes a small file in place, as a mounted file such as a pod's
// termination log requires.
func (k Kind) WriteFile(path string, data []byte, sources ...string) error {
	if err := k.Check(path, sources...); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && standardStream(info) != nil {
		_, err := standardStream(info).Write(data)
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

// IsStream reports whether path is a pipe, a terminal, stdout or stderr, where nothing is replaced.
func IsStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (isPipeOrTerminal(info) || standardStream(info) != nil)
}

// Replace checks path and has write produce a file that takes the name only once it is whole. It
// clears what a killed run left. A stream is written directly.
func (k Kind) Replace(path string, write func(io.Writer) error, sources ...string) error {
	if err := k.Check(path, sources...); err != nil {
		return err
	}
	if IsStream(path) {
		return writeStream(path, write)
	}
	file, err := createPartial(path)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := write(file); err != nil {
		return err
	}
	// Writing may have taken minutes, in which another file may have taken the name.
	if err := errors.Join(file.Sync(), file.Close(), k.Check(path, sources...)); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func writeStream(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && standardStream(info) != nil {
		return write(standardStream(info))
	}
	stream, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(write(stream), stream.Close())
}

// createPartial gives each run a file of its own, so that two runs to one path never mix their
// bytes. The name is recognisable, unlike those of containerd's atomicfile, so that the gigabytes
// that a killed run leaves can be found and removed.
func createPartial(path string) (*os.File, error) {
	dir, prefix := filepath.Dir(path), filepath.Base(path)+partialMark
	neighbours, _ := os.ReadDir(dir) // If the directory is unusable, creating the file reports it.
	for _, neighbour := range neighbours {
		if id, ok := strings.CutPrefix(neighbour.Name(), prefix); ok && isPartialID(id) && neighbour.Type().IsRegular() {
			_ = os.Remove(filepath.Join(dir, neighbour.Name()))
		}
	}
	file, err := os.OpenFile(fmt.Sprintf("%s%s%016x", path, partialMark, rand.Uint64()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return nil, cannotWrite(path, err)
	}
	return file, nil
}

func isPartialID(id string) bool {
	decoded, err := hex.DecodeString(id)
	return err == nil && len(decoded) == 8
}
