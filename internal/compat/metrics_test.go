package compat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMetricNamesTypesAndLabels(t *testing.T) {
	was, is := facts{}, facts{}
	require.NoError(t, was.addMetrics([]byte("go_threads 1\nupgrade_gone 1\n# TYPE upgrade_nodes gauge\nupgrade_nodes{state=\"a\"} 1\n")))
	require.NoError(t, is.addMetrics([]byte("upgrade_new 1\n# TYPE upgrade_nodes counter\nupgrade_nodes{phase=\"a\"} 2\n")))
	assert.Equal(t, []string{
		"metric upgrade_gone: removed",
		`metric upgrade_nodes: changed from "GAUGE" to "COUNTER"`,
		"metric upgrade_nodes label state: removed",
	}, lost(was, is))
}
