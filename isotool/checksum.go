package isotool

import (
	"context"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// fileRounding is the multiple to which xorriso rounds an image file's length.
	fileRounding = 64 << 10
	hashBuffer   = 1 << 20
)

// Sum is the SHA-512 of the first Length bytes of an image.
type Sum struct {
	Hex    string
	Length int64
}

// MismatchError reports that an image does not have the expected SHA-512.
type MismatchError struct {
	Source   string
	Expected string
	// Actual is the sum of the whole file, which has Length bytes.
	Actual string
	Length int64
	// Unpadded holds the sums at the shorter lengths that were tried, by length.
	Unpadded map[int64]string
}

func (e *MismatchError) Error() string {
	return fmt.Sprintf("%s: SHA-512 mismatch: expected %s, got %s; check that the sum is this ISO's, then download it again",
		e.Source, e.Expected, e.Actual)
}

// SHA512 hashes the image in one pass. An ISO does not record its file's length and may be
// padded, so want, in hex, is accepted at the volume size, at that size rounded up to 64 KiB,
// or at the end of the file; otherwise the error is a *MismatchError. With an empty want, the
// sum covers the whole file. progress, if not nil, is told the number of bytes just hashed.
func (s *Source) SHA512(ctx context.Context, want string, progress func(n int64)) (Sum, error) {
	var observe func([]byte, int64) error
	if progress != nil {
		observe = func(p []byte, _ int64) error { progress(int64(len(p))); return nil }
	}
	return s.hash(ctx, want, observe)
}

// hash is SHA512 with an observer of each block, which must not keep it.
func (s *Source) hash(ctx context.Context, want string, observe func(p []byte, off int64) error) (Sum, error) {
	f, err := s.OpenImage(ctx)
	if err != nil {
		return Sum{}, err
	}
	defer f.Close()
	sum, err := hashPrefixes(ctx, f, plausibleLengths(s.VolumeSize(), s.image.size), want, observe)
	if mismatch, ok := errors.AsType[*MismatchError](err); ok {
		mismatch.Source = s.name
	}
	if err == nil {
		s.image.sum.Store(&sum)
	}
	return sum, err
}

// plausibleLengths lists, in order, the lengths that the published file may have had.
func plausibleLengths(volumeSize, size int64) []int64 {
	rounded := (volumeSize + fileRounding - 1) / fileRounding * fileRounding
	return slices.Compact([]int64{min(volumeSize, size), min(rounded, size), size})
}

// hashPrefixes reads r until the sum at one of the ascending lengths is want. If none is, it
// returns the last sum, with a *MismatchError unless want is empty.
func hashPrefixes(ctx context.Context, r io.Reader, lengths []int64, want string, observe func(p []byte, off int64) error) (Sum, error) {
	want = strings.ToLower(want)
	hash, buffer := sha512.New(), make([]byte, hashBuffer)
	var sum Sum
	unpadded := map[int64]string{}
	for _, length := range lengths {
		if sum.Hex != "" {
			unpadded[sum.Length] = sum.Hex
		}
		for sum.Length < length {
			if err := ctx.Err(); err != nil {
				return Sum{}, err
			}
			p := buffer[:min(length-sum.Length, hashBuffer)]
			if _, err := io.ReadFull(r, p); err != nil {
				return Sum{}, err
			}
			hash.Write(p)
			if observe != nil {
				if err := observe(p, sum.Length); err != nil {
					return Sum{}, err
				}
			}
			sum.Length += int64(len(p))
		}
		if sum.Hex = hex.EncodeToString(hash.Sum(nil)); sum.Hex == want {
			return sum, nil
		}
	}
	if want == "" {
		return sum, nil
	}
	return sum, &MismatchError{Expected: want, Actual: sum.Hex, Length: sum.Length, Unpadded: unpadded}
}
