//go:build integration || bench

// Package browser drives the web page in headless Chromium, for tests and benchmarks.
package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	patience     = time.Minute
	pollInterval = 50 * time.Millisecond
)

// Tab is a browser with one tab. Any error or warning on its console fails the test.
type Tab struct {
	t   testing.TB
	ctx context.Context

	mu      sync.Mutex
	console []string
}

// Open starts the chromium on PATH. Call it after starting the servers, so that it ends first.
func Open(t testing.TB) *Tab {
	t.Helper()
	program, err := exec.LookPath("chromium")
	require.NoError(t, err, "run `make tools`")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.WindowSize(1280, 1000),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	tab, messages := &Tab{t: t, ctx: ctx}, chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleWarning || message.IsException() {
				tab.mu.Lock()
				tab.console = append(tab.console, message.Text+" at "+message.URL)
				tab.mu.Unlock()
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		release()
		reading.Wait()
		assert.Empty(t, tab.console, "the browser's console")
	})
	return tab
}

// ForgiveConsole drops the messages so far that contain text, and returns how many did.
func (b *Tab) ForgiveConsole(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := len(b.console)
	b.console = slices.DeleteFunc(b.console, func(message string) bool { return strings.Contains(message, text) })
	return before - len(b.console)
}

// Do runs steps in the tab.
func (b *Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	Run(b, chromedp.Steps(steps...))
}

// Run returns the result of an action in the tab.
func Run[T any](b *Tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(b.t, err)
	return result
}

// Evaluate returns the value of a JavaScript expression, or of the promise that it yields.
func Evaluate[T any](b *Tab, expression string) T {
	b.t.Helper()
	return Run(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Click clicks the first element that a CSS selector matches, once there is one.
func (b *Tab) Click(selector string) {
	b.t.Helper()
	b.Do(chromedp.Click(chromedp.CSS(selector)))
}

// Type sends keys to the first element that a CSS selector matches.
func (b *Tab) Type(selector, keys string) {
	b.t.Helper()
	b.Do(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// Texts returns the text of each element that a CSS selector matches now.
func (b *Tab) Texts(selector string) []string {
	b.t.Helper()
	return Evaluate[[]string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].map((e) => e.textContent.replaceAll("\u00a0", " "))`, selector))
}

// Await waits until an element that a CSS selector matches has all the texts.
func (b *Tab) Await(selector string, texts ...string) {
	b.t.Helper()
	hasAll := func(shown string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) })
	}
	for deadline := time.Now().Add(patience); !slices.ContainsFunc(b.Texts(selector), hasAll); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			b.t.Fatalf("no %s shows %q. The page says: %s", selector, texts, Evaluate[string](b, "document.body.innerText"))
		}
	}
}
