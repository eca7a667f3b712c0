package transfer

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWatchCancelsOnlyAfterTheWholeTimeoutWithoutActivity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var meter Meter
		ctx, stop := meter.Watch(t.Context(), time.Minute)
		defer stop()
		for range 5 {
			time.Sleep(59 * time.Second)
			require.NoError(t, ctx.Err())
			meter.NoteActivity()
		}
		time.Sleep(67 * time.Second)
		assert.ErrorIs(t, context.Cause(ctx), ErrNoProgress)
	})
}
