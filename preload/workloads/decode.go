package workloads

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/yamlerr"
)

var (
	// statusLine matches what Helm prints before a chart from a registry, and what Helm and kubectl
	// warn of. No line of an object starts like this.
	statusLine = regexp.MustCompile(`^(Pulled|Digest|Warning|WARNING): `)
	// errorLine matches their errors. YAML would take one for a field, and pass the partial output.
	errorLine = regexp.MustCompile(`^(Error from server|[Ee]rror: |Unable to connect to the server|The connection to the server )`)

	errDuplicateKey = errors.New("a key is given twice, as happens when two outputs are joined without '---'")
	errNoKind       = errors.New(`it has no "kind", so it is cut short or is not a Kubernetes object`)
)

// document is one top-level value of a file. A list's items are decoded one at a time, because
// a whole cluster's objects take many times the memory of their text.
type document struct {
	object
	items []func() (any, error)
}

// eachDocument visits every document of a file that is not empty. As for kubectl, a file that
// starts with "{" is JSON and any other is YAML. The YAML parser cannot serve for both: it refuses
// JSON documents that follow each other without "---".
func eachDocument(text string, visit func(document) error) error {
	text, err := withoutStatusLines(text)
	if err != nil {
		return err
	}
	next := yamlDocuments(text)
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		next = jsonDocuments(text)
	}
	empty := true
	for number := 1; ; number++ {
		d, err := next()
		switch {
		case errors.Is(err, io.EOF) && empty:
			return errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return nil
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
	var kept strings.Builder
	kept.Grow(len(text))
	for line := range strings.Lines(text) {
		if errorLine.MatchString(line) {
			return "", fmt.Errorf("it holds an error of the command that wrote it: %.200q", strings.TrimSpace(line))
		}
		if statusLine.MatchString(line) {
			line = "\n"
		}
		kept.WriteString(line)
	}
	return kept.String(), nil
}

func jsonDocuments(text string) func() (document, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	return func() (document, error) {
		var fields map[string]json.RawMessage
		if err := decoder.Decode(&fields); err != nil {
			return document{}, fmt.Errorf("not valid JSON: %w", err)
		}
		return newDocument(fields, func(raw json.RawMessage, into any) error { return json.Unmarshal(raw, into) })
	}
}

func yamlDocuments(text string) func() (document, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	return func() (document, error) {
		var fields map[string]yaml.Node
		if err := decoder.Decode(&fields); err != nil {
			return document{}, yamlError(err)
		}
		return newDocument(fields, func(node yaml.Node, into any) error { return yamlError(node.Decode(into)) })
	}
}

func yamlError(err error) error {
	// The library reports a duplicate key and a value that is no mapping with the same error type.
	_, mismatch := errors.AsType[*yaml.TypeError](err)
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return err
	case !mismatch:
		return yamlerr.Wrap(err)
	case strings.Contains(err.Error(), "already defined"):
		return errDuplicateKey
	}
	return errNoKind
}

// newDocument decodes all fields except the items of a list.
func newDocument[Raw any](fields map[string]Raw, decode func(raw Raw, into any) error) (d document, err error) {
	if fields == nil {
		return d, nil
	}
	d.object = object{}
	for key, raw := range fields {
		var items []Raw
		if key == "items" && decode(raw, &items) == nil {
			for _, item := range items {
				d.items = append(d.items, func() (value any, err error) { err = decode(item, &value); return value, err })
			}
			continue
		}
		var value any
		if err := decode(raw, &value); err != nil {
			return document{}, err
		}
		d.object[key] = value
	}
	return d, nil
}
