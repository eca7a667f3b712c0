//go:build bench

package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	memoryTargetMiB  = 150
	phaseDelayTarget = 10 * time.Second
)

func TestOrchestratorAtScale(t *testing.T) {
	var perNode []float64
	for _, nodes := range []int{10, 30, 100} {
		t.Run(strconv.Itoa(nodes), func(t *testing.T) {
			started := time.Now()
			seen, manager := upgradeUndisturbed(t, nodes)
			perNode = append(perNode, float64(seen.Requests)/float64(nodes))
			peak := peakMiB(t, manager)
			t.Logf("| %d nodes | %.1f requests per node | %d MiB | %.1f s between phases | %.0f s in all |",
				nodes, perNode[len(perNode)-1], peak, seen.PhaseDelay.Seconds(), time.Since(started).Seconds())
			assert.Less(t, peak, memoryTargetMiB)
			assert.Less(t, seen.PhaseDelay, phaseDelayTarget)
		})
	}
	assert.LessOrEqual(t, perNode[len(perNode)-1], perNode[0])
}

func peakMiB(t *testing.T, process *os.Process) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
	require.NoError(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	return kib >> 10
}
