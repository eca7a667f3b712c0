package workloads

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/yamlerr"
)

// maxWholeYAML is the size past which a list's items are parsed one by one. The parser's tree
// of a document takes tens of times its text. Up to this size an item may use another's anchor.
const maxWholeYAML = 2 << 20

// yamlDocuments returns a function that gives the next document, and at last io.EOF.
func yamlDocuments(text string) func() (document, error) {
	var lists map[string][]func() (any, error)
	if len(text) > maxWholeYAML {
		text, lists = cutLists(text)
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	return func() (document, error) {
		var fields map[string]any
		if err := decoder.Decode(&fields); err != nil {
			return document{}, yamlError(err)
		}
		d := document{object: fields}
		if d.items = lists[d.text("items")]; d.items != nil {
			fields["items"] = nil
		}
		return d, nil
	}
}

func yamlError(err error) error {
	// The library reports a duplicate key and a value that is no mapping with the same error type.
	_, mismatch := errors.AsType[*yaml.TypeError](err)
	switch {
	case errors.Is(err, io.EOF):
		return err
	case !mismatch:
		return yamlerr.Wrap(err)
	case strings.Contains(err.Error(), "already defined"):
		return errDuplicateKey
	}
	return errNoKind
}

// cutLists takes the block sequence out of each top-level "items", and leaves its key in lists
// there. What remains has the same line numbers. Indentation alone tells where an item ends, since
// YAML indents everything within one further than its dash.
func cutLists(text string) (rest string, lists map[string][]func() (any, error)) {
	var kept strings.Builder
	lists = map[string][]func() (any, error){}
	for number := 1; text != ""; number++ {
		line := firstLine(text)
		text = text[len(line):]
		if strings.TrimRight(line, " \n") != "items:" {
			kept.WriteString(line)
			continue
		}
		key, blanks := fmt.Sprintf("the items at line %d", number), 0
		for _, item := range splitSequence(text) {
			lists[key] = append(lists[key], yamlItem(item, number+blanks+1))
			text, blanks = text[len(item):], blanks+strings.Count(item, "\n")
		}
		if lists[key] != nil {
			line = "items: " + key + strings.Repeat("\n", blanks+1)
		}
		kept.WriteString(line)
		number += blanks
	}
	return kept.String(), lists
}

func firstLine(text string) string {
	for line := range strings.Lines(text) {
		return line
	}
	return ""
}

// splitSequence returns the items of the block sequence that text starts with, if it does.
func splitSequence(text string) (items []string) {
	start, end, dashColumn := 0, 0, -1
	for line := range strings.Lines(text) {
		content := strings.TrimLeft(line, " ")
		column := len(line) - len(content)
		hasDash := strings.HasPrefix(content, "- ") || content == "-\n"
		switch {
		case strings.TrimSpace(content) == "", content[0] == '#':
		case dashColumn < 0 && !hasDash:
			return nil
		case dashColumn < 0:
			dashColumn = column
		case hasDash && column == dashColumn:
			items, start = append(items, text[start:end]), end
		case column == 0:
			return append(items, text[start:end])
		}
		end += len(line)
	}
	if dashColumn < 0 {
		return nil
	}
	return append(items, text[start:])
}

func yamlItem(text string, line int) func() (any, error) {
	return func() (any, error) {
		var list struct{ Items [1]any }
		// Under its key again, a line that is indented too little is an error and not the end.
		if err := yaml.Unmarshal([]byte("items:\n"+text), &list); err != nil {
			return nil, fmt.Errorf("the item at line %d, counting from the line before it: %w", line, yamlError(err))
		}
		return list.Items[0], nil
	}
}
