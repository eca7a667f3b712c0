package metadata

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/yamlerr"
)

// parseMappings returns the documents of a YAML file that are not empty. Each must be a mapping.
func parseMappings(data []byte) ([]*yaml.Node, error) {
	if err := textfile.CheckSize(data, MaxDocumentSize); err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	var mappings []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, yamlerr.Wrap(err)
		}
		root := document.Content[0]
		if root.Tag == "!!null" {
			continue
		}
		if root.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("line %d: expected YAML keys and values; check that it is the raw file, and not an HTML page or another file", root.Line)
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
