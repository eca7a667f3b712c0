// Package target judges a benchmark's figures against the targets in docs/performance.md.
package target

import (
	"fmt"
	"io"
	"slices"
	"testing"
)

// The measures that are known to miss their targets on some machines.
const (
	LargeFileOneClient = "Large file, 1 client"
	LargeBlobOneClient = "Large blob, 1 client"
)

// knownMisses may miss their targets without failing. docs/performance.md must call each a
// known miss.
var knownMisses = []string{LargeFileOneClient, LargeBlobOneClient}

// Row is one result of a benchmark.
type Row struct {
	// Measure names what was measured, and Figure gives the result beside the peer's.
	Measure, Figure, Target string
	Met                     bool
}

// Report writes the row as a line of a Markdown table. A missed target fails the test unless
// it is a known miss. The test carries on, so that one run gives every figure.
func Report(t testing.TB, table io.Writer, row Row) {
	t.Helper()
	verdict := "met"
	switch {
	case row.Met:
	case slices.Contains(knownMisses, row.Measure):
		verdict = "known miss"
	default:
		verdict = "MISSED"
		t.Errorf("%s missed its target (%s): %s", row.Measure, row.Target, row.Figure)
	}
	fmt.Fprintf(table, "| %s | %s | %s | %s |\n", row.Measure, row.Figure, row.Target, verdict)
}
