//go:build integration || bench || cluster

package standin

import (
	"context"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Steps holds the Step method of each stand-in, by its name.
type Steps map[string]func(context.Context) error

// Run repeats each step at the interval until the test ends.
func (s Steps) Run(t testing.TB, interval time.Duration) {
	var loops sync.WaitGroup
	for name, step := range s {
		loops.Go(func() {
			wait.UntilWithContext(t.Context(), func(ctx context.Context) {
				if err := step(ctx); err != nil && ctx.Err() == nil {
					t.Logf("%s stand-in will retry: %v", name, err)
				}
			}, interval)
		})
	}
	t.Cleanup(loops.Wait)
}
