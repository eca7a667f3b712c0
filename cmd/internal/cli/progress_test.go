package cli

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
)

// A redraw erases the terminal's last line, so only the bar's own writer can add one safely.
func TestLogLinesGoThroughTheBarWhileItIsDrawn(t *testing.T) {
	var direct, throughBar bytes.Buffer
	cmd := &cobra.Command{}
	AddLogFlags(cmd)
	cmd.SetErr(&direct)
	log := NewLogger(cmd)
	cmd.SetErr(&throughBar)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	logged := 0
	drawBar(ctx, cmd, "indexing", func() (done, total int64) {
		log.Error(fmt.Sprint("fault-", logged))
		if logged++; logged == 3 {
			stop()
		}
		return 1, 2
	})
	for i := range logged {
		assert.Contains(t, throughBar.String(), fmt.Sprint("fault-", i))
	}
	assert.Empty(t, direct.String())
	log.Error("later")
	assert.Contains(t, direct.String(), "later")
}
