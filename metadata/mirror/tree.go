package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/yamlerr"
)

// tree is a mapping in a YAML or JSON document. It is edited in place, which keeps comments,
// order and unknown keys. An edit never shows through an alias or a merge key.
type tree struct {
	*yaml.Node
	*document
}

type document struct {
	root *yaml.Node
	// anyCase makes the names of fields match in any case, as Go's JSON decoder matches them.
	// The names of hosts never do.
	anyCase bool
	// err is the first fault that was met.
	err error
}

func parse(source string) (tree, error) {
	// The YAML parser reads JSON too, unless it is indented with tabs.
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(source)) == nil {
		source = compact.String()
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	for decoder, found := yaml.NewDecoder(strings.NewReader(source)), false; ; {
		var parsed yaml.Node
		switch err := decoder.Decode(&parsed); {
		case errors.Is(err, io.EOF):
			return tree{root, &document{root: root}}, checkMeaning(root)
		case err != nil:
			return tree{}, yamlerr.Wrap(err)
		case len(parsed.Content) == 0 || parsed.Content[0].Tag == nullTag && parsed.Content[0].Value == "":
		case found:
			return tree{}, errors.New("it holds several YAML documents; give one")
		case parsed.Content[0].Kind != yaml.MappingNode:
			return tree{}, errors.New("it is not a YAML or JSON mapping; check that it is the right file")
		default:
			root, found = parsed.Content[0], true
			root.HeadComment = strings.TrimSpace(parsed.HeadComment + "\n" + root.HeadComment)
			root.FootComment = strings.TrimSpace(root.FootComment + "\n" + parsed.FootComment)
		}
	}
}

// checkMeaning refuses a document that has no one meaning. Decoding it finds repeated keys and
// aliases that never end.
func checkMeaning(root *yaml.Node) error {
	if err := checkKeys(root); err != nil {
		return err
	}
	if err := root.Decode(new(any)); err != nil {
		return yamlerr.OneLine(err)
	}
	walk(root, writeOutKeys)
	return checkMergeOrder(root)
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

func (d *document) fail(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

// snapshot returns a copy to read from, in which aliases and merge keys are written out.
func (t tree) snapshot() tree { return tree{writtenOut(t.Node), t.document} }

// pairs yields a mapping's keys and values.
func pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 1; i < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i-1], mapping.Content[i]) {
				return
			}
		}
	}
}

// key is the name of a field or of a host.
type key interface {
	matches(name string, anyCase bool) bool
}

type (
	field    string
	hostname string
)

func (f field) matches(name string, anyCase bool) bool {
	return name == string(f) || anyCase && strings.EqualFold(name, string(f))
}

func (h hostname) matches(name string, _ bool) bool { return name == string(h) }

// find returns the index in Content of the key's value, or -1.
func (t tree) find(k key) int {
	for i := 1; i < len(t.Content); i += 2 {
		if k.matches(t.Content[i-1].Value, t.anyCase) {
			return i
		}
	}
	return -1
}

// get returns the value under a key of a snapshot, or an empty one.
func (t tree) get(k key, kind yaml.Kind) tree {
	if at := t.find(k); at > 0 && t.Content[at].Tag != nullTag {
		node := t.Content[at]
		if node.Kind == kind {
			return tree{node, t.document}
		}
		shapes := map[yaml.Kind]string{yaml.ScalarNode: "text", yaml.SequenceNode: "a list", yaml.MappingNode: "a mapping"}
		t.fail("line %d: %s must be %s", node.Line, k, shapes[kind])
	}
	return tree{&yaml.Node{Kind: kind}, t.document}
}

func (t tree) has(k key) bool      { return t.find(k) > 0 }
func (t tree) scalar(k key) string { return t.get(k, yaml.ScalarNode).Value }

// mapping follows a path of keys through a snapshot.
func (t tree) mapping(path ...key) tree {
	for _, k := range path {
		t = t.get(k, yaml.MappingNode)
	}
	return t
}

func (t tree) hostnames() (names []hostname) {
	for name := range pairs(t.Node) {
		names = append(names, hostname(name.Value))
	}
	return names
}

// edit returns the mapping at the end of a path of keys, ready to be changed. It adds what is
// missing of the path.
func (t tree) edit(path ...key) tree {
	t.writeOutMerges()
	if len(path) == 0 {
		return t
	}
	at := t.find(path[0])
	if at < 0 || t.Content[at].Kind != yaml.MappingNode || len(t.Content[at].Content) == 0 {
		own := t.snapshot().mapping(path[0]).Node
		if len(own.Content) == 0 {
			own.Style = 0
		}
		t.set(path[0], own)
	}
	next := tree{t.Content[t.find(path[0])], t.document}
	t.unshare(next.Node)
	return next.edit(path[1:]...)
}

// set changes a mapping that edit has returned.
func (t tree) set(k key, value *yaml.Node) {
	at := t.find(k)
	if at < 0 {
		t.Content = append(t.Content, text(fmt.Sprint(k)), value)
		return
	}
	t.unshareAll(t.Content[at])
	t.Content[at] = value
}

// remove changes a mapping that edit has returned.
func (t tree) remove(k key) {
	if at := t.find(k); at > 0 {
		t.unshareAll(t.Content[at])
		t.Content = slices.Delete(t.Content, at-1, at+1)
	}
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

// guideEncoder keeps the encoder from writing a merge key as "!!merge <<", and a missing value
// between braces as an empty string.
func guideEncoder(node *yaml.Node, inFlow bool) {
	if node.Tag == mergeTag {
		node.Tag = ""
	} else if node.Tag == nullTag && inFlow {
		node.Value = "null"
	}
	for _, child := range node.Content {
		guideEncoder(child, inFlow || node.Style&yaml.FlowStyle != 0)
	}
}

func (t tree) encode() (string, error) {
	if t.err != nil {
		return "", t.err
	}
	guideEncoder(t.Node, false)
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(t.Node), encoder.Close())
	return out.String(), err
}
