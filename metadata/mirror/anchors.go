package mirror

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

// writtenOut returns a copy of node that means the same without anchors, aliases or merge keys.
func writtenOut(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return writtenOut(node.Alias)
	}
	duplicate := *node
	duplicate.Anchor, duplicate.Content = "", nil
	for _, child := range withoutMerges(node) {
		duplicate.Content = append(duplicate.Content, writtenOut(child))
	}
	return &duplicate
}

// withoutMerges returns a node's content, with copies of the merged pairs in place of a merge key.
func withoutMerges(node *yaml.Node) (content []*yaml.Node) {
	if node.Kind != yaml.MappingNode {
		return node.Content
	}
	taken := map[string]bool{}
	for name := range pairs(node) {
		taken[name.Value] = true
	}
	for name, value := range pairs(node) {
		if name.Tag != mergeTag {
			content = append(content, name, value)
			continue
		}
		for _, source := range mergeSources(value) {
			for name, value := range pairs(source) {
				if !taken[name.Value] {
					content, taken[name.Value] = append(content, name, value), true
				}
			}
		}
	}
	return content
}

// mergeSources returns copies of the mappings that a merge key names. The first has precedence.
func mergeSources(value *yaml.Node) []*yaml.Node {
	if value = writtenOut(value); value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

// checkMergeOrder refuses a key that a later merge key also brings. YAML lets the key win, but
// the parser that RKE2 uses lets the merge key win.
func checkMergeOrder(node *yaml.Node) error {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Tag == mergeTag {
			sources := mergeSources(node.Content[i+1])
			for name := range pairs(&yaml.Node{Content: node.Content[:i]}) {
				brings := func(source *yaml.Node) bool { return tree{source, &document{}}.has(hostname(name.Value)) }
				if slices.ContainsFunc(sources, brings) {
					return fmt.Errorf("line %d: the merge key (<<) also sets %s, and parsers differ on which wins; move it above that key", child.Line, name.Value)
				}
			}
		}
		if err := checkMergeOrder(child); err != nil {
			return err
		}
	}
	return nil
}

func (t tree) writeOutMerges() {
	for name, value := range pairs(t.Node) {
		if name.Tag == mergeTag {
			t.unshareAll(value)
		}
	}
	t.Content = withoutMerges(t.Node)
}

// unshare gives each alias of node a copy of its own, so that node can change alone.
func (d *document) unshare(node *yaml.Node) {
	if node.Anchor == "" {
		return
	}
	walk(d.root, func(other *yaml.Node) {
		if other.Alias == node {
			*other = *writtenOut(node)
		}
	})
	node.Anchor = ""
}

// unshareAll prepares the removal of node, with the anchors in it.
func (d *document) unshareAll(node *yaml.Node) { walk(node, d.unshare) }

// writeOutKeys replaces the aliases among the keys, so that every key can be found by its name.
func writeOutKeys(node *yaml.Node) {
	for name := range pairs(node) {
		if node.Kind == yaml.MappingNode && name.Kind == yaml.AliasNode {
			*name = *writtenOut(name)
		}
	}
}

func walk(node *yaml.Node, visit func(*yaml.Node)) {
	visit(node)
	for _, child := range node.Content {
		walk(child, visit)
	}
}
