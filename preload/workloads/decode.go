package workloads

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
)

var (
	// statusLine matches what Helm prints before a chart from a registry, and what Helm and kubectl
	// warn of or log. No line of an object starts like this.
	statusLine = regexp.MustCompile(`^((Pulled|Digest|Warning|WARNING): |[IW]\d{4} \d\d:|\w+\.go:\d+: |level=(DEBUG|INFO|WARN) )`)
	// errorLine matches their errors. YAML would take one for a field, and pass the partial output.
	errorLine = regexp.MustCompile(`^(Error from server|[Ee]rror: |[EF]\d{4} \d\d:|level=ERROR |Unable to connect to the server|The connection to the server )`)

	errDuplicateKey = errors.New("a key is given twice, as happens when two outputs are joined without '---'")
	errNoKind       = errors.New(`it has no "kind", so it is cut short or is not a Kubernetes object`)
)

// document is one top-level value of a file.
type document struct {
	object
	// items, if set, stands for the field of that name, and decode is for one item at a time. A whole
	// cluster's objects take many times the memory of their text.
	items  []item
	decode func(item) (any, error)
}

// item is an entry of a list that has not been decoded yet.
type item struct {
	text string
	// line and flow say where and in which style an item of YAML is written.
	line int
	flow bool
}

// eachDocument visits every document of a file that is not empty. As for kubectl, a file that
// starts with "{" is JSON and any other is YAML. The YAML parser cannot serve for both: it refuses
// JSON documents that follow each other without "---".
func eachDocument(text string, visit func(document) error) error {
	text, err := withoutStatusLines(text)
	if err != nil {
		return err
	}
	documents := yamlDocuments
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		documents = jsonDocuments
	}
	next, empty := documents(text), true
	for number := 1; ; number++ {
		d, err := next()
		switch {
		case errors.Is(err, io.EOF) && empty:
			return errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, textfile.ErrTooLarge):
			return err
		case err != nil:
		case d.object == nil:
			continue
		case d.text("kind") == "":
			err = errNoKind // kubectl writes a list's kind after its items, so this also catches a truncated file.
		default:
			empty, err = false, visit(d)
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", number, err)
		}
	}
}

// withoutStatusLines leaves empty lines in their place, so that errors give the right line.
func withoutStatusLines(text string) (string, error) {
	var kept []string
	start, end := 0, 0
	for line := range strings.Lines(text) {
		switch {
		case line[0] == ' ': // Most lines are indented, and need no closer look.
		case errorLine.MatchString(line):
			return "", fmt.Errorf("it holds an error of the command that wrote it: %.200q", strings.TrimSpace(line))
		case statusLine.MatchString(line):
			kept, start = append(kept, text[start:end]), end+len(line)
		}
		end += len(line)
	}
	return strings.Join(append(kept, text[start:]), "\n"), nil
}
