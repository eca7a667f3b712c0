// Package checksum computes the SHA-512 of a stream at several lengths in one pass.
package checksum

import (
	"context"
	"crypto/sha512"
	"encoding/hex"
	"io"
)

const bufferSize = 1 << 20

// Sum is the SHA-512 of the first Length bytes of a stream, in lower-case hex.
type Sum struct {
	Hex    string
	Length int64
}

// Observer is shown each block that is hashed, with its offset. It must not keep the block.
type Observer func(block []byte, off int64)

// Prefixes returns the sum of r at each of the ascending lengths. It stops early at a sum that
// equals want. observe may be nil.
func Prefixes(ctx context.Context, r io.Reader, lengths []int64, want string, observe Observer) ([]Sum, error) {
	hash, buffer := sha512.New(), make([]byte, bufferSize)
	var sums []Sum
	var done int64
	for _, length := range lengths {
		for done < length {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			block := buffer[:min(length-done, bufferSize)]
			if _, err := io.ReadFull(r, block); err != nil {
				return nil, err
			}
			hash.Write(block)
			if observe != nil {
				observe(block, done)
			}
			done += int64(len(block))
		}
		sum := Sum{hex.EncodeToString(hash.Sum(nil)), done}
		if sums = append(sums, sum); sum.Hex == want {
			break
		}
	}
	return sums, nil
}

// Matches reports whether r begins with the bytes that want is the sum of.
func Matches(ctx context.Context, r io.Reader, want Sum, observe Observer) (bool, error) {
	sums, err := Prefixes(ctx, r, []int64{want.Length}, want.Hex, observe)
	return err == nil && sums[0] == want, err
}
