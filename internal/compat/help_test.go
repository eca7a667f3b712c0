package compat

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
)

func TestParseFlagsReadsCobrasHelp(t *testing.T) {
	root, verb := &cobra.Command{Use: "program"}, &cobra.Command{Use: "verb", Example: "      --example  is no flag"}
	root.AddCommand(verb)
	root.PersistentFlags().Int("jobs", 8, "upload `N` at a time")
	verb.Flags().BoolP("recursive", "R", false, "list more")
	verb.Flags().String("listen", ":8080", "listen on this `ADDRESS`")
	verb.Flags().String("socket", "", "the socket (default /run under the root)")
	assert.Equal(t, []flag{
		{name: "--listen", usage: `listen on this ADDRESS (default ":8080")`, fallback: ":8080", takesValue: true},
		{name: "--recursive", shorthand: "-R", usage: "list more", fallback: "none"},
		{name: "--socket", usage: "the socket (default /run under the root)", fallback: "none", takesValue: true},
		{name: "--jobs", usage: "upload N at a time (default 8)", fallback: "8", takesValue: true, inherited: true},
	}, parseFlags(verb.UsageString()))
}
