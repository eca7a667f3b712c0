package api

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNodeReportFitsATerminationMessage(t *testing.T) {
	for _, message := range []string{"short", strings.Repeat("é<", 5000)} {
		data, err := NodeReport{Message: message, Faults: 500, Faulty: slices.Repeat([]string{"docker.io/rancher/shell:v0.5.0"}, 500)}.Encode()
		require.NoError(t, err)
		assert.LessOrEqual(t, len(data), MaxNodeReportSize)
		var report NodeReport
		require.NoError(t, json.Unmarshal(data, &report))
		assert.Equal(t, 500, report.Faults)
		assert.NotEmpty(t, report.Message)
		assert.True(t, strings.HasPrefix(message, report.Message))
	}
}
