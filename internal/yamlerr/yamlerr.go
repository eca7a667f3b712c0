// Package yamlerr words the YAML parser's errors for the person who saved the file.
package yamlerr

import (
	"fmt"
	"strings"
)

// Wrap words a syntax error. The parser gives the line but calls most slips a bad character,
// so the advice names the usual ones.
func Wrap(err error) error {
	return fmt.Errorf("%w; give the raw file without HTML or Markdown around it, indented with spaces, not tabs", OneLine(err))
}

// OneLine puts the library's message, which can span lines, on one.
func OneLine(err error) error {
	message := strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " ")
	return fmt.Errorf("not valid YAML: %s", message)
}
