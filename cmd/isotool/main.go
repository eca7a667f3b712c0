// Command isotool reads a Harvester ISO without mounting it, serves it as an upgrade
// repository and an OCI registry, and loads and cleans up a node's images.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
)

// heapTarget makes the collector work harder before garbage outgrows a small pod. What is
// in use stays below it by design; GOMEMLIMIT overrides it.
const heapTarget = 320 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heapTarget)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for an orderly end; a second one gets the default treatment.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run executes one command line and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	classifyErrors(root)
	cmd, err := root.ExecuteContextC(ctx)
	return reportError(cmd, err)
}
