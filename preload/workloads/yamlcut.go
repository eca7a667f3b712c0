package workloads

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	// flowDocument matches the start of a document in flow style, as `kubectl -o kyaml` writes it, or in JSON.
	flowDocument = regexp.MustCompile(`^(--- +)?\{`)
	flowItems    = regexp.MustCompile(`^"?items"?\s*:\s*\[`)
)

// cutter takes the items out of the top-level lists of a YAML text, so that they can be parsed one
// by one. It leaves a key of lists in the place of each list, and keeps the numbers of the lines.
type cutter struct {
	text  string
	lists map[string][]item
	// total counts the items in lists.
	total int
	// kept is what remains of text up to the offset at, which is in the line of that number.
	kept     strings.Builder
	at, line int
}

// span is a part of a text, by its offsets.
type span struct{ start, end int }

func cutLists(text string) (rest string, lists map[string][]item) {
	c := cutter{text: text, lists: map[string][]item{}, line: 1}
	for at := 0; at < len(text) && c.total <= maxObjects; {
		line := firstLine(text[at:])
		end := at + len(line)
		switch {
		case line[0] == ' ': // Most lines are indented, and need no closer look.
		case strings.TrimRight(line, " \n") == "items:":
			if items := splitSequence(text, end); len(items) > 0 {
				end = items[len(items)-1].end
				c.cut(span{at + len("items:"), end}, items, false)
			}
		case flowItems.MatchString(line):
			end = max(end, c.cutFlowItems(at))
		case flowDocument.MatchString(line):
			var fields []span
			fields, end = splitFlow(text, at+strings.IndexByte(line, '{'))
			for _, field := range fields {
				if flowItems.MatchString(text[field.start:field.end]) {
					c.cutFlowItems(field.start)
				}
			}
		}
		at = end
	}
	if c.at == 0 {
		return text, nil
	}
	c.kept.WriteString(text[c.at:])
	return c.kept.String(), c.lists
}

// cutFlowItems cuts the list whose key is at an offset, and returns the offset after it.
func (c *cutter) cutFlowItems(key int) int {
	start := key + strings.IndexByte(c.text[key:], '[')
	items, end := splitFlow(c.text, start)
	if len(items) > 0 {
		c.cut(span{start, end}, items, true)
	}
	return end
}

func (c *cutter) cut(list span, items []span, flow bool) {
	c.kept.WriteString(c.text[c.at:list.start])
	c.moveTo(list.start)
	first, key := c.line, fmt.Sprintf("the items at offset %d", list.start)
	cut := make([]item, len(items))
	for i, each := range items {
		c.moveTo(each.start)
		cut[i] = item{text: c.text[each.start:each.end], line: c.line, flow: flow}
	}
	c.moveTo(list.end)
	c.kept.WriteString(" " + key + strings.Repeat("\n", c.line-first))
	c.lists[key], c.total = cut, c.total+len(cut)
}

func (c *cutter) moveTo(offset int) {
	c.at, c.line = offset, c.line+strings.Count(c.text[c.at:offset], "\n")
}

func firstLine(text string) string {
	for line := range strings.Lines(text) {
		return line
	}
	return ""
}

// splitSequence returns the items of the block sequence at an offset, if there is one and it is not
// too long. Indentation alone tells where an item ends, since YAML indents everything within one
// further than its dash.
func splitSequence(text string, start int) (items []span) {
	end, dashColumn := start, -1
	for line := range strings.Lines(text[start:]) {
		content := strings.TrimLeft(line, " ")
		column := len(line) - len(content)
		hasDash := strings.HasPrefix(content, "- ") || content == "-\n"
		switch {
		case strings.TrimSpace(content) == "", content[0] == '#':
		case dashColumn < 0 && !hasDash, len(items) == maxObjects:
			return nil
		case dashColumn < 0:
			dashColumn = column
		case hasDash && column == dashColumn:
			items, start = append(items, span{start, end}), end
		case column == 0:
			return append(items, span{start, end})
		}
		end += len(line)
	}
	if dashColumn < 0 {
		return nil
	}
	return append(items, span{start, end})
}

// splitFlow returns the entries between the bracket at an offset and its partner, and the offset
// after that. It returns no entries if there is no partner, or too many of them.
func splitFlow(text string, open int) (entries []span, end int) {
	depth, start, previous := 1, -1, text[open]
	for at := open + 1; at < len(text) && len(entries) <= maxObjects; at++ {
		char := text[at]
		switch {
		case char == ' ', char == '\t', char == '\n':
			continue
		case char == '#' && text[at-1] <= ' ':
			at += len(firstLine(text[at:])) - 1
			continue
		case depth == 1 && (char == ',' || char == ']' || char == '}'):
			if start >= 0 {
				entries, start = append(entries, span{start, at}), -1
			}
		case start < 0:
			start = at
		}
		switch char {
		case '[', '{':
			depth++
		case ']', '}':
			if depth--; depth == 0 {
				return entries, at + 1
			}
		case '"', '\'':
			// A quote within a plain word opens nothing. One right after a closing quote is YAML's ''.
			if strings.IndexByte("[{,:'", previous) >= 0 {
				at = closingQuote(text, at)
			}
		}
		previous = char
	}
	return nil, len(text)
}

func closingQuote(text string, open int) int {
	for at := open + 1; at < len(text); at++ {
		if text[at] == text[open] {
			return at
		}
		if text[at] == '\\' && text[open] == '"' {
			at++
		}
	}
	return len(text)
}
