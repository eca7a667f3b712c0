// Package textfile turns the small files that users save into text. Decode is for lists and
// documents, and tidies what editors add. DecodeExact is for anything that can hold a secret.
package textfile

import (
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
)

// ErrTooLarge reports input that is past its limit.
var ErrTooLarge = errors.New("too large")

// ErrNotText reports binary data where text was expected.
var ErrNotText = errors.New("not a text file")

// Read reads at most limit bytes and decodes them with Decode. Longer input is ErrTooLarge.
func Read(r io.Reader, limit int64) (string, error) {
	data, err := ReadBytes(r, limit)
	if err != nil {
		return "", err
	}
	return Decode(data)
}

// ReadExact is Read with DecodeExact.
func ReadExact(r io.Reader, limit int64) (string, error) {
	data, err := ReadBytes(r, limit)
	if err != nil {
		return "", err
	}
	return DecodeExact(data)
}

// ReadBytes reads at most limit bytes. Longer input is ErrTooLarge.
func ReadBytes(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	return data, CheckSize(data, limit)
}

// CheckSize returns ErrTooLarge for data that is longer than limit.
func CheckSize(data []byte, limit int64) error {
	if int64(len(data)) > limit {
		return fmt.Errorf("%w: the limit is %s; check that it is the right file", ErrTooLarge, humanize.IBytes(uint64(limit)))
	}
	return nil
}
