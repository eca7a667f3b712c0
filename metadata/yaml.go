package metadata

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseMappings returns the documents of a YAML file, less the empty ones. Each must be a mapping.
func parseMappings(data []byte) ([]*yaml.Node, error) {
	if err := checkSize(data, MaxDocumentSize); err != nil {
		return nil, err
	}
	text, err := DecodeText(data)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(strings.TrimSpace(text), "<") {
		return nil, errors.New("this is an HTML page, not YAML; download the raw file")
	}
	var mappings []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, ExplainYAMLError(text, err)
		}
		root := document.Content[0]
		if root.Tag == "!!null" {
			continue
		}
		if root.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("line %d: expected YAML keys and values; check that it is the right file", root.Line)
		}
		mappings = append(mappings, root)
	}
	if len(mappings) == 0 {
		return nil, errors.New("the file is empty")
	}
	return mappings, nil
}

// parseMapping is parseMappings for a file of one document.
func parseMapping(data []byte) (*yaml.Node, error) {
	mappings, err := parseMappings(data)
	if err != nil {
		return nil, err
	}
	if len(mappings) > 1 {
		return nil, fmt.Errorf("line %d: a second YAML document; keep only one", mappings[1].Line)
	}
	return mappings[0], nil
}

var (
	fenceLine = regexp.MustCompile("(?m)^```")
	tabIndent = regexp.MustCompile(`(?m)^ *\t`)
)

// ExplainYAMLError words a parser's error for text on one line, and names the slips of
// editing that the parser only calls a bad character.
func ExplainYAMLError(text string, err error) error {
	err = yamlError(err)
	switch {
	case !strings.Contains(err.Error(), "character"):
		return err
	case fenceLine.MatchString(text):
		return fmt.Errorf("%w; remove the ``` lines that came with it from Markdown", err)
	case tabIndent.MatchString(text):
		return fmt.Errorf("%w; indent with spaces, not tabs", err)
	}
	return err
}

// yamlError puts the library's message, which can span lines, on one.
func yamlError(err error) error {
	message := strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " ")
	return fmt.Errorf("not valid YAML: %s", message)
}
