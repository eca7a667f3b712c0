package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
)

const maxPasswordSize = 64 << 10

// ParseFile parses a file, or stdin for "-", and puts its name on the parser's error.
func ParseFile[T any](cmd *cobra.Command, name string, parse func(io.Reader) (T, error)) (T, error) {
	input := cmd.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			var zero T
			return zero, err
		}
		defer file.Close()
		input = file
	}
	parsed, err := parse(input)
	if err != nil {
		return parsed, fmt.Errorf("%s: %w", name, err)
	}
	return parsed, nil
}

// ReadExact reads a small file that may hold secrets, or stdin for "-", with every character kept.
func ReadExact(cmd *cobra.Command, name string, limit int64) (string, error) {
	return ParseFile(cmd, name, func(r io.Reader) (string, error) { return textfile.ReadExact(r, limit) })
}

// ReadPassword reads a password from a file, or from stdin for "-". It drops the line ends,
// spaces and tabs that editors and shells leave around it, and keeps every other character.
func ReadPassword(cmd *cobra.Command, name string) (string, error) {
	text, err := ReadExact(cmd, name, maxPasswordSize)
	if err != nil {
		return "", err
	}
	password := strings.Trim(text, " \t\r\n")
	if password == "" {
		return "", fmt.Errorf("%s: the file is empty; put the password in it", name)
	}
	return password, nil
}
