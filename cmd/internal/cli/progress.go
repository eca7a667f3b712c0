package cli

import (
	"context"
	"io"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

const barInterval = 100 * time.Millisecond

// LineInterval is the time between progress lines when stderr is not a terminal.
const LineInterval = 5 * time.Second

// byteProgress reports how many bytes are done, out of a total that is 0 while unknown.
// It is called from a timer, so it should read counters that the workers bump.
type byteProgress func() (done, total int64)

// ShowProgress draws a bar on a terminal, and elsewhere prints an occasional line that
// starts with "progress: ". Calling stop ends that and clears the bar; it may be called twice.
func ShowProgress(cmd *cobra.Command, label string, progress byteProgress) (stop func()) {
	draw := printLines
	if stderr, ok := cmd.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(stderr.Fd())) {
		draw = drawBar
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		draw(ctx, cmd, Printable(label), progress)
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// drawn holds the bar that is on the process's one terminal, if any.
var drawn struct {
	sync.Mutex
	bars *mpb.Progress
}

// aboveBar writes through the progress bar, whose next redraw would otherwise erase the line.
type aboveBar struct{ stderr io.Writer }

func (w aboveBar) Write(p []byte) (int, error) {
	drawn.Lock()
	defer drawn.Unlock()
	if drawn.bars != nil {
		return drawn.bars.Write(p)
	}
	return w.stderr.Write(p)
}

func drawBar(ctx context.Context, cmd *cobra.Command, label string, progress byteProgress) {
	bars := mpb.New(mpb.WithOutput(cmd.ErrOrStderr()), mpb.WithWidth(30), mpb.WithAutoRefresh(), mpb.WithRefreshRate(barInterval))
	bar := bars.AddBar(0,
		mpb.PrependDecorators(decor.Name(label+" ")),
		mpb.AppendDecorators(
			decor.CountersKibiByte(" % .1f of % .1f"),
			decor.AverageSpeed(decor.SizeB1024(0), "  % .0f"),
		))
	drawn.Lock()
	drawn.bars = bars
	drawn.Unlock()
	every(ctx, barInterval, func() {
		done, total := progress()
		bar.SetTotal(max(total, done), false)
		bar.SetCurrent(done)
	})
	drawn.Lock()
	defer drawn.Unlock()
	drawn.bars = nil
	bar.Abort(true)
	bars.Wait()
}

func printLines(ctx context.Context, cmd *cobra.Command, label string, progress byteProgress) {
	every(ctx, LineInterval, func() {
		done, total := progress()
		if total <= 0 {
			cmd.PrintErrf("progress: %s: %s\n", label, Bytes(done))
			return
		}
		cmd.PrintErrf("progress: %s: %s of %s (%d%%)\n", label, Bytes(done), Bytes(total), done*100/total)
	})
}

// every calls tick once per interval until ctx ends.
func every(ctx context.Context, interval time.Duration, tick func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			tick()
		}
	}
}
