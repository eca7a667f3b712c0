//go:build integration

package splice

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func runZstd(t *testing.T, input []byte, args ...string) []byte {
	t.Helper()
	cmd := exec.Command("zstd", append(args, "-qc")...)
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.Output()
	require.NoError(t, err, cmd)
	return output
}

func referenceDecode(t *testing.T, blob []byte) []byte { return runZstd(t, blob, "-d") }

func compressWithZstd(t *testing.T, random *rand.Rand, plain []byte, windowLog int) []byte {
	pick := func(flags ...string) string { return flags[random.IntN(len(flags))] }
	return runZstd(t, plain, strings.Fields(strings.Join([]string{
		pick("--fast=3", fmt.Sprint(-1-random.IntN(6)), fmt.Sprint(-1-random.IntN(19)), fmt.Sprint(-13-random.IntN(7))),
		// The small tables save the time that the high levels take to clear theirs.
		fmt.Sprintf("--zstd=wlog=%d,clog=16,hlog=16", windowLog),
		pick("", "", fmt.Sprintf("--long=%d", windowLog)),
		pick("--single-thread", "-T1", "-T3"),
		pick("", fmt.Sprintf("--stream-size=%d", len(plain))),
		pick("", "", "", "--target-compressed-block-size=1400"),
	}, " "))...)
}

func TestAnyTarSplicesThroughTheReferenceZstd(t *testing.T) {
	seen := checkAnyTarSplices(t, 60, compressWithZstd, referenceDecode)
	// Unlike the Go encoder, zstd uses the repeat offsets that the block before has left.
	assert.Positive(t, seen[undecided])
}

// Each thread's job starts afresh, with offsets that the decoder does not have. Jobs take at least 512 KiB.
func TestArchivesOfSeveralJobsSplice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var layer []byte
	for len(layer) < 1200<<10 {
		layer = append(layer, randomLayers(random, 64<<10)[0].Data...)
	}
	layers := []repotest.File{{Path: "layer", Data: layer}}
	for _, flags := range []string{"-3 --zstd=wlog=15", "-9 --zstd=wlog=17", "-16 --long=17"} {
		archive := runZstd(t, repotest.Tar(layers...), strings.Fields(flags+" -T3 -B512KiB")...)
		assert.Positive(t, checkArchive(t, archive, layers, referenceDecode, map[verdict]int{}), flags)
	}
}

func FuzzProofThroughTheReferenceZstd(f *testing.F) {
	f.Add(uint64(1000))
	f.Fuzz(func(t *testing.T, seed uint64) {
		checkSeed(t, seed, compressWithZstd, referenceDecode, map[verdict]int{})
	})
}

func TestLargeWindows(t *testing.T) {
	layer := repotest.Text(1, MaxWindow+(8<<20))
	plain := repotest.Tar(repotest.File{Path: "layer", Data: layer})
	for flag, wantSpliced := range map[string]bool{"--long=25": true, "--long=27": false} {
		blob := spliceAll(t, runZstd(t, plain, flag))[0]
		assert.True(t, bytes.Equal(layer, referenceDecode(t, blob.bytes)), flag)
		assert.Equal(t, wantSpliced, blob.inArchive > 0, flag)
	}
}
