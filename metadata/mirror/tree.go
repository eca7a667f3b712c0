package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/yamlerr"
)

// tree edits a YAML or JSON mapping in place, which keeps comments, order and unknown keys.
// Keys match in any case, as Go's JSON decoder matches them. The first fault is kept for encode.
type tree struct {
	*yaml.Node
	err *error
}

func parse(document string) (tree, error) {
	// The YAML parser reads JSON too, unless it is indented with tabs.
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(document)) == nil {
		document = compact.String()
	}
	root := tree{&yaml.Node{Kind: yaml.MappingNode}, new(error)}
	for decoder, found := yaml.NewDecoder(strings.NewReader(document)), false; ; {
		var parsed yaml.Node
		switch err := decoder.Decode(&parsed); {
		case errors.Is(err, io.EOF):
			return root, checkKeys(root.Node)
		case err != nil:
			return root, yamlerr.Wrap(err)
		case len(parsed.Content) == 0 || parsed.Content[0].Tag == "!!null":
		case found:
			return root, errors.New("it holds several YAML documents; give one")
		case parsed.Content[0].Kind != yaml.MappingNode:
			return root, errors.New("it is not a YAML or JSON mapping; check that it is the right file")
		default:
			root.Node, found = parsed.Content[0], true
			root.HeadComment = strings.TrimSpace(parsed.HeadComment + "\n" + root.HeadComment)
			root.FootComment = strings.TrimSpace(root.FootComment + "\n" + parsed.FootComment)
		}
	}
}

// checkKeys refuses a key with an invisible character in it. Text from a web page can be indented
// with no-break spaces, which YAML takes for part of the key. They are not replaced, since the
// same characters in a password must stay.
func checkKeys(node *yaml.Node) error {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if isKey && strings.ContainsFunc(child.Value, func(r rune) bool { return !unicode.IsPrint(r) }) {
			return fmt.Errorf("line %d: the key %+q holds an invisible character; type it and its indentation again", child.Line, child.Value)
		}
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}

func text(value string) *yaml.Node {
	node := &yaml.Node{}
	_ = node.Encode(value) // This cannot fail for a string, and it quotes words such as "no".
	return node
}

func (t tree) fail(err error) {
	if *t.err == nil {
		*t.err = err
	}
}

// find returns the index in Content of the key's value, or -1.
func (t tree) find(key string) int {
	for i := 1; i < len(t.Content); i += 2 {
		if strings.EqualFold(t.Content[i-1].Value, key) {
			return i
		}
	}
	return -1
}

func (t tree) get(key string) *yaml.Node {
	if at := t.find(key); at > 0 && t.Content[at].Tag != "!!null" {
		return t.Content[at]
	}
	return nil
}

func (t tree) scalar(key string) string {
	node := t.get(key)
	if node == nil {
		return ""
	}
	if node.Kind != yaml.ScalarNode {
		t.fail(fmt.Errorf("line %d: %s must be text", node.Line, key))
	}
	return node.Value
}

func (t tree) set(key string, value *yaml.Node) {
	if at := t.find(key); at > 0 {
		t.Content[at] = value
		return
	}
	t.Content = append(t.Content, text(key), value)
}

func (t tree) remove(key string) {
	if at := t.find(key); at > 0 {
		t.Content = slices.Delete(t.Content, at-1, at+1)
	}
}

func (t tree) mapping(key string) tree { return tree{t.child(key, yaml.MappingNode), t.err} }

// child returns the mapping or sequence under key, which it adds if need be.
func (t tree) child(key string, kind yaml.Kind) *yaml.Node {
	node, fresh := t.get(key), &yaml.Node{Kind: kind}
	switch {
	case node == nil && t.get("<<") != nil:
		t.fail(fmt.Errorf("line %d: a merge key (<<) may hide %s; write its content out", t.Line, key))
	case node == nil:
		t.set(key, fresh)
	case node.Kind == kind:
		return node
	case node.Kind == yaml.AliasNode && node.Alias.Kind == kind:
		t.set(key, copyOf(node.Alias))
		return t.get(key)
	case kind == yaml.SequenceNode:
		t.fail(fmt.Errorf("line %d: %s must be a list", node.Line, key))
	default:
		t.fail(fmt.Errorf("line %d: %s must be a mapping", node.Line, key))
	}
	return fresh
}

func copyOf(node *yaml.Node) *yaml.Node {
	duplicate := *node
	duplicate.Anchor, duplicate.Content = "", nil
	for _, child := range node.Content {
		duplicate.Content = append(duplicate.Content, copyOf(child))
	}
	return &duplicate
}

// blockStyle makes what came as JSON print as ordinary YAML.
func blockStyle(node *yaml.Node) {
	node.Style &^= yaml.FlowStyle
	if node.Style == yaml.DoubleQuotedStyle {
		node.Style = text(node.Value).Style
	}
	for _, child := range node.Content {
		blockStyle(child)
	}
}

func (t tree) encode() (string, error) {
	if *t.err != nil {
		return "", *t.err
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(t.Node), encoder.Close())
	return out.String(), err
}
