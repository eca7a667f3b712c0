package compat

import (
	"regexp"
	"strings"
)

// flag is what a verb's help says of one flag.
type flag struct {
	name, shorthand, usage string
	// fallback is the default value, or "none".
	fallback   string
	takesValue bool
	// inherited marks a flag that a verb above declares.
	inherited bool
}

var (
	flagLine    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S+)?  +(.*)$`)
	flagDefault = regexp.MustCompile(`\(default (".*"|\S+)\)$`)
)

// parseFlags reads the flags out of cobra's help.
func parseFlags(help string) []flag {
	_, table, _ := strings.Cut(help, "Flags:\n")
	_, global, _ := strings.Cut(help, "Global Flags:\n")
	var flags []flag
	for _, line := range flagLine.FindAllStringSubmatch(table, -1) {
		found := flag{shorthand: line[1], name: line[2], usage: line[4], fallback: "none"}
		found.takesValue, found.inherited = line[3] != "", strings.Contains(global, line[0])
		if match := flagDefault.FindStringSubmatch(line[4]); match != nil {
			found.fallback = strings.Trim(match[1], `"`)
		}
		flags = append(flags, found)
	}
	return flags
}
