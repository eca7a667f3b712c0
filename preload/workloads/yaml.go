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
	var lists map[string][]item
	if len(text) > maxWholeYAML {
		text, lists = cutLists(text)
	}
	if err := checkDocuments(text); err != nil {
		return func() (document, error) { return document{}, err }
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	return func() (document, error) {
		var fields map[string]any
		if err := decoder.Decode(&fields); err != nil {
			return document{}, yamlError(err)
		}
		d := document{object: fields, decode: decodeYAMLItem}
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

// checkDocuments fails if a document of a YAML text is too large to decode.
func checkDocuments(text string) error {
	for document := range strings.SplitSeq(text, "\n---") {
		if err := checkObject(document); err != nil {
			return err
		}
	}
	return nil
}

func decodeYAMLItem(each item) (any, error) {
	// Under its key again, a line that is indented too little is an error and not the end.
	text := "items:\n" + each.text
	if each.flow {
		text = "items:\n  [" + each.text + "\n  ]"
	}
	var list struct{ Items [1]any }
	if err := yaml.Unmarshal([]byte(text), &list); err != nil {
		return nil, fmt.Errorf("the item at line %d, counting from the line before it: %w", each.line, yamlError(err))
	}
	return list.Items[0], nil
}
