//go:build bench

package main

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/target"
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
			peak := testkit.PeakMemory(manager.Pid) >> 20
			require.Positive(t, peak, "the manager has ended")
			t.Logf("%.1f requests per node, %.0f s in all", perNode[len(perNode)-1], time.Since(started).Seconds())
			target.Report(t, os.Stdout, target.Row{
				Measure: fmt.Sprintf("Peak memory, %d nodes", nodes), Figure: fmt.Sprintf("%d MiB", peak),
				Target: fmt.Sprintf("under %d MiB", memoryTargetMiB), Met: peak < memoryTargetMiB,
			})
			target.Report(t, os.Stdout, target.Row{
				Measure: fmt.Sprintf("Delay between phases, %d nodes", nodes), Figure: fmt.Sprintf("%.1f s", seen.PhaseDelay.Seconds()),
				Target: "under " + phaseDelayTarget.String(), Met: seen.PhaseDelay < phaseDelayTarget,
			})
		})
	}
	require.NotEmpty(t, perNode, "no upgrade ran to its end")
	smallest, largest := perNode[0], perNode[len(perNode)-1]
	target.Report(t, os.Stdout, target.Row{
		Measure: "API requests per node", Figure: fmt.Sprintf("%.1f in the largest cluster, %.1f in the smallest", largest, smallest),
		Target: "no growth", Met: largest <= smallest,
	})
}
