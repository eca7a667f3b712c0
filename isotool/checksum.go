package isotool

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/checksum"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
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
	var observe checksum.Observer
	if progress != nil {
		observe = func(block []byte, _ int64) { progress(int64(len(block))) }
	}
	return s.hash(ctx, want, observe)
}

// hash is SHA512 with an observer of each block.
func (s *Source) hash(ctx context.Context, want string, observe checksum.Observer) (Sum, error) {
	f, err := s.OpenImage(ctx)
	if err != nil {
		return Sum{}, err
	}
	defer f.Close()
	want = strings.ToLower(want)
	sums, err := checksum.Prefixes(ctx, f, plausibleLengths(s.VolumeSize(), s.image.Size), want, observe)
	if err != nil {
		return Sum{}, err
	}
	last := sums[len(sums)-1]
	if want == "" || last.Hex == want {
		s.image.Sum.Store(&last)
		return Sum(last), nil
	}
	mismatch := &MismatchError{Source: s.name, Expected: want, Actual: last.Hex, Length: last.Length, Unpadded: map[int64]string{}}
	for _, shorter := range sums[:len(sums)-1] {
		mismatch.Unpadded[shorter.Length] = shorter.Hex
	}
	return Sum(last), mismatch
}

// plausibleLengths lists, in order, the lengths that the published file may have had.
func plausibleLengths(volumeSize, size int64) []int64 {
	return slices.Compact([]int64{min(volumeSize, size), min(iso.RoundedSize(volumeSize), size), size})
}
