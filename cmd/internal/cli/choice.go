package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// choice is the value of a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return errors.New("use " + strings.Join(c.allowed, " or "))
	}
	c.value = value
	return nil
}

// AddChoiceFlag adds a flag whose default is the first of the allowed words.
func AddChoiceFlag(cmd *cobra.Command, name, usage string, allowed ...string) *string {
	return addChoiceFlag(cmd, name, "", usage, allowed)
}

func addChoiceFlag(cmd *cobra.Command, name, shorthand, usage string, allowed []string) *string {
	flag := &choice{value: allowed[0], allowed: allowed}
	cmd.Flags().VarP(flag, name, shorthand, usage)
	CompleteWith(cmd, name, allowed...)
	return &flag.value
}
