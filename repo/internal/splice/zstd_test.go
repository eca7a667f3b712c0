//go:build integration

package splice

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os/exec"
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

func TestAnyTarSplicesThroughTheReferenceZstd(t *testing.T) {
	checkAnyTarSplices(t, 60, func(random *rand.Rand, plain []byte, windowLog int) []byte {
		args := []string{fmt.Sprintf("-%d", 1+random.IntN(19)), fmt.Sprintf("--zstd=wlog=%d", windowLog)}
		if random.IntN(2) == 0 {
			args = append(args, fmt.Sprintf("--stream-size=%d", len(plain)))
		}
		return runZstd(t, plain, args...)
	}, referenceDecode)
}

func TestLargeWindows(t *testing.T) {
	layer := repotest.Text(1, MaxWindow+(8<<20))
	plain := repotest.Tar(repotest.File{Path: "layer", Data: layer})
	for flag, wantSpliced := range map[string]bool{"--long=25": true, "--long=27": false} {
		blob := spliceAll(t, runZstd(t, plain, flag))[0]
		assert.True(t, bytes.Equal(layer, referenceDecode(t, blob.bytes)), flag)
		assert.Equal(t, wantSpliced, blob.bodies > 0, flag)
	}
}
