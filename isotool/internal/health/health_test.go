package health

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckAnswersWhileAReadHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h Monitor
		release := make(chan error)
		h.Watch(t.Context(), "nfs.iso", func(context.Context) error { return <-release })

		start := time.Now()
		require.NoError(t, h.Check(t.Context()), "one slow read is no fault yet")
		assert.Less(t, time.Since(start), 500*time.Millisecond)
		time.Sleep(hungAfter)
		assert.ErrorContains(t, h.Check(t.Context()), "no answer for 6s")

		failure := errors.New("failed meanwhile")
		h.Failed(failure)
		release <- nil
		synctest.Wait()
		assert.ErrorIs(t, h.Check(t.Context()), failure)
		close(release)
		synctest.Wait()
		assert.NoError(t, h.Check(t.Context()))
	})
}
