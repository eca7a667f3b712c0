package target

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
)

// failureRecorder collects failures in place of the real test.
type failureRecorder struct {
	testing.TB
	failures []string
}

func (r *failureRecorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func TestAMissedTargetFailsUnlessItIsAKnownMiss(t *testing.T) {
	for _, c := range []struct {
		measure  string
		met      bool
		verdict  string
		failures []string
	}{
		{"Cache size", true, "met", nil},
		{"Cache size", false, "MISSED", []string{"Cache size missed its target (limit): figure"}},
		{LargeFileOneClient, true, "met", nil},
		{LargeFileOneClient, false, "known miss", nil},
		{LargeBlobOneClient, false, "known miss", nil},
		{"Large file, 8 clients", false, "MISSED", []string{"Large file, 8 clients missed its target (limit): figure"}},
	} {
		recorder := &failureRecorder{TB: t}
		var table strings.Builder
		Report(recorder, &table, Row{Measure: c.measure, Figure: "figure", Target: "limit", Met: c.met})
		assert.Equal(t, "| "+c.measure+" | figure | limit | "+c.verdict+" |\n", table.String())
		assert.Equal(t, c.failures, recorder.failures, c.measure)
	}
}

func TestTheDocsNameExactlyTheKnownMisses(t *testing.T) {
	page, err := os.ReadFile(testkit.Path("docs/performance.md"))
	require.NoError(t, err)
	var documented []string
	for _, row := range regexp.MustCompile(`(?m)^\| ([^|]+) \|.*known miss`).FindAllStringSubmatch(string(page), -1) {
		documented = append(documented, row[1])
	}
	assert.ElementsMatch(t, knownMisses, documented)
}
