package markdown

import (
	"html"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

func written(t *testing.T, d *Document) string {
	var text strings.Builder
	require.NoError(t, d.Write(&text))
	return text.String()
}

// rendered returns the HTML of a document that has the text in every place that takes one.
func rendered(t *testing.T, text string) string {
	var d Document
	d.Title("%s", text)
	d.Section(text)
	d.Paragraph("%s", text)
	d.Strong(text)
	d.List([]string{text, text})
	d.Table([]string{text, "b"}, [][]string{{text, "c"}})
	var page strings.Builder
	require.NoError(t, goldmark.New(goldmark.WithExtensions(extension.GFM)).Convert([]byte(written(t, &d)), &page))
	return page.String()
}

func TestTextStaysText(t *testing.T) {
	plain := rendered(t, "PLAIN")
	require.Contains(t, plain, "<td>PLAIN</td>")
	for _, text := range []string{
		"a | b", `a \| b\`, "<b>bold</b>", "<!-- hidden", "&lt;", "![seen](http://127.0.0.1/x)", "[a]: b", "[ ] task",
		"http://127.0.0.1/a", "see http://a.example/b", "www.a.example", "a@b.example", "*a* _b_ `c` ~~d~~", "```", "# a #",
		"- a", "+ a", "---", "1. a", "22) a", "> a", "a\n\n# Go", "a\r| b", "\x1b[2J", "a\u202eb",
	} {
		shown := strings.ReplaceAll(html.EscapeString(cli.Printable(text)), "&#34;", "&quot;")
		assert.Equal(t, strings.ReplaceAll(plain, "PLAIN", shown), rendered(t, text), text)
	}
}

func TestOrdinaryTextIsLeftReadable(t *testing.T) {
	var d Document
	d.Title("v1.7.1 to %s", "v1.8.0")
	d.List(nil)
	d.Table([]string{"Empty"}, nil)
	d.Table([]string{"Check", "Size"}, [][]string{{"nodes-ready: default/vm-1 (85%)", "1.5 GiB"}})
	assert.Equal(t, "# v1.7.1 to v1.8.0\n\n| Check | Size |\n| --- | --- |\n| nodes-ready: default/vm-1 (85%) | 1.5 GiB |\n", written(t, &d))
}

func TestNothingSteersTheTerminal(t *testing.T) {
	var d Document
	d.List([]string{"\x1b[2J", "a\u202eb", "a\u009bb"})
	assert.Regexp(t, "^[ -~\n]+$", written(t, &d))
}
