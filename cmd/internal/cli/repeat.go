package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// TakesList reports whether a flag adds up its values when it is repeated. Declare a flag that
// takes several values with one of pflag's array, slice or map types.
func TakesList(flag *pflag.Flag) bool {
	_, isSlice := flag.Value.(pflag.SliceValue)
	return isSlice || strings.HasPrefix(flag.Value.Type(), "stringTo")
}

// singleValue is the value of a flag that keeps only the last of the values given.
type singleValue struct {
	pflag.Value
	given, warned bool
	warn          func()
}

func (v *singleValue) Set(value string) error {
	before := v.String()
	if err := v.Value.Set(value); err != nil {
		return err
	}
	if v.given && !v.warned && v.String() != before {
		v.warned = true
		v.warn()
	}
	v.given = true
	return nil
}

// warnOfRepeats makes every flag that takes no list warn when a later value displaces an earlier
// one. The warning shows neither, since a value such as a URL can hold a password.
func warnOfRepeats(root *cobra.Command) {
	visitFlags(root, func(flag *pflag.Flag) {
		if _, watched := flag.Value.(*singleValue); !watched && !TakesList(flag) {
			flag.Value = &singleValue{Value: flag.Value, warn: func() {
				root.PrintErrf("warning: --%s is given more than once with different values; only the last one counts\n", flag.Name)
			}}
		}
	})
	// pflag words a flag's help by the Go type of its value, so help gets the plain values back.
	help := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		visitFlags(root, func(flag *pflag.Flag) {
			if single, watched := flag.Value.(*singleValue); watched {
				flag.Value = single.Value
			}
		})
		help(cmd, args)
	})
}

func visitFlags(cmd *cobra.Command, visit func(*pflag.Flag)) {
	cmd.Flags().VisitAll(visit)
	cmd.PersistentFlags().VisitAll(visit)
	for _, child := range cmd.Commands() {
		visitFlags(child, visit)
	}
}
