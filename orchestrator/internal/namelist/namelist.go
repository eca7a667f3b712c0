// Package namelist lists names in messages that must stay readable on a large cluster.
package namelist

import (
	"fmt"
	"strings"
)

const maxShown = 10

// Join joins the first ten names with commas, and says how many more there are.
func Join(names []string) string { return JoinWith(", ", names) }

// JoinWith is Join with another separator, for items that have commas of their own.
func JoinWith(separator string, names []string) string {
	if extra := len(names) - maxShown; extra > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxShown], separator), extra)
	}
	return strings.Join(names, separator)
}
