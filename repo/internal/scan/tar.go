package scan

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/opencontainers/go-digest"
)

const (
	// MaxMembers bounds the files in one archive. Real ones hold about a thousand.
	MaxMembers = 100_000
	// MaxNameLength bounds a member's name and link target together, since all are kept in
	// memory. Real ones take under 200 bytes.
	MaxNameLength = 1024
)

// event is one step through the tar: a member's header, a piece of it, or its digest,
// which ends it.
type event struct {
	header *tar.Header
	piece  Piece
	digest digest.Digest
}

// tarWalker splits decoded pieces at the borders of tar members and hashes each member.
type tarWalker struct {
	pull    func() (Piece, error)
	emit    func(event) error
	current Piece
}

func (w *tarWalker) walk() error {
	for members := 0; ; members++ {
		// A new reader for every header, as the content bypasses it.
		header, err := tar.NewReader(w).Next()
		switch {
		case errors.Is(err, io.EOF):
			// Read on to the end, where the archive's checksum is.
			_, err = io.Copy(io.Discard, w)
			return err
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return cutShort(err)
		case members == MaxMembers:
			return fmt.Errorf("%w: it holds more than %d files; split it", ErrUnsupported, MaxMembers)
		case len(header.Name)+len(header.Linkname) > MaxNameLength:
			return fmt.Errorf("%w: a file in it has a name of more than %d bytes; save the images again", ErrUnsupported, MaxNameLength)
		case isSparse(header):
			return fmt.Errorf("%w: %q is stored as a sparse file; pack it again without that", ErrUnsupported, header.Name)
		}
		if header.Typeflag != tar.TypeReg {
			header.Size = 0
		}
		if err := w.passMember(header); err != nil {
			return cutShort(err)
		}
	}
}

func (w *tarWalker) passMember(header *tar.Header) error {
	if err := w.emit(event{header: header}); err != nil {
		return err
	}
	hash := sha256.New()
	for left := header.Size; left > 0; {
		if err := w.refill(); err != nil {
			return err
		}
		piece := w.current
		if int64(len(piece.Data)) > left {
			piece = w.current.cut(int(left))
		} else {
			w.current = Piece{}
		}
		left -= int64(len(piece.Data))
		hash.Write(piece.Data)
		if err := w.emit(event{piece: piece}); err != nil {
			return err
		}
	}
	if _, err := io.CopyN(io.Discard, w, -header.Size&(tarBlockSize-1)); err != nil {
		return err
	}
	return w.emit(event{digest: digest.NewDigest(digest.SHA256, hash)})
}

// Read serves what lies between members: headers and padding.
func (w *tarWalker) Read(p []byte) (int, error) {
	if err := w.refill(); err != nil {
		return 0, err
	}
	n := copy(p, w.current.Data)
	w.current.skip(n)
	return n, nil
}

func (w *tarWalker) refill() (err error) {
	if len(w.current.Data) == 0 {
		w.current.Release()
		w.current, err = w.pull()
	}
	return err
}

func isSparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return header.Typeflag == tar.TypeGNUSparse
}
