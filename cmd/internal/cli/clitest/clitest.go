// Package clitest checks the rules that hold for the command lines of both programs.
package clitest

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

// samples holds pairs of values, of which every flag takes one. A choice is asked for its own.
var samples = [][]string{{"first=secret1", "second=secret2"}, {"71", "72"}, {"71s", "72s"}, {"true", "false"}, {"json", "text"}}

// RepeatedFlags gives each flag of each verb twice. A list must hold both values. Any other flag
// must keep the last, with a warning that shows neither.
func RepeatedFlags(t *testing.T, newRoot func() *cobra.Command) {
	var walk func(verb *cobra.Command)
	walk = func(verb *cobra.Command) {
		for _, flags := range []*pflag.FlagSet{verb.LocalFlags(), verb.InheritedFlags()} {
			flags.VisitAll(func(flag *pflag.Flag) {
				t.Run(verb.CommandPath()+" --"+flag.Name, func(t *testing.T) { checkFlag(t, newRoot, verb, flag) })
			})
		}
		for _, child := range verb.Commands() {
			walk(child)
		}
	}
	walk(newRoot())
}

func checkFlag(t *testing.T, newRoot func() *cobra.Command, verb *cobra.Command, flag *pflag.Flag) {
	// With --help the flags are parsed and the verb does not run.
	parse := func(values ...string) (value, stderr string, ok bool) {
		root, path := newRoot(), strings.Fields(verb.CommandPath())[1:]
		args := slices.Clone(path)
		for _, value := range values {
			args = append(args, "--"+flag.Name+"="+value)
		}
		var messages strings.Builder
		root.SetArgs(append(args, "--help"))
		root.SetOut(io.Discard)
		root.SetErr(&messages)
		code := cli.Execute(t.Context(), root)
		parsed, _, err := root.Find(path)
		require.NoError(t, err)
		return parsed.Flag(flag.Name).Value.String(), messages.String(), code == cli.ExitDone
	}
	pairs := samples
	if complete, ok := verb.GetFlagCompletionFunc(flag.Name); ok {
		if choices, _ := complete(verb, nil, ""); len(choices) > 1 {
			pairs = [][]string{choices[:2]}
		}
	}
	at := slices.IndexFunc(pairs, func(pair []string) bool { _, _, ok := parse(pair...); return ok })
	require.GreaterOrEqual(t, at, 0, "the flag takes none of the samples; add a pair")
	pair := pairs[at]
	both, warning, _ := parse(pair...)
	if cli.TakesList(flag) || strings.Contains(flag.Usage, "repeat") {
		assert.Contains(t, both, pair[0])
		assert.Contains(t, both, pair[1])
		assert.Empty(t, warning)
		return
	}
	last, silence, _ := parse(pair[1], pair[1])
	assert.Equal(t, last, both)
	assert.Empty(t, silence, "the same value twice loses nothing")
	assert.Contains(t, warning, "warning: --"+flag.Name+" ")
	assert.NotContains(t, warning, "=secret")
}
