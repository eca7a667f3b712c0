package files

import (
	"fmt"
	"html/template"
	"net/http"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

type listingRow struct {
	Name, Link, Modified, Size string
}

type listing struct {
	Path string
	Rows []listingRow
}

var listingPage = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">
<title>Index of {{.Path}}</title>
<h1>Index of {{.Path}}</h1>
<table>
<tr><td><a href="../">../</a></td></tr>
{{range .Rows}}<tr><td><a href="{{.Link}}">{{.Name}}</a></td><td>{{.Modified}}</td><td align="right">{{.Size}}</td></tr>
{{end}}</table>
</html>
`))

func serveListing(w http.ResponseWriter, r *http.Request, source *isotool.Source, dir string) error {
	entries, err := source.ReadDir(dir)
	if err != nil {
		return err
	}
	page := listing{Path: r.URL.Path}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		row := listingRow{Name: entry.Name(), Modified: info.ModTime().UTC().Format("2006-01-02 15:04"), Size: fmt.Sprint(info.Size())}
		if entry.IsDir() {
			row.Name, row.Size = row.Name+"/", "-"
		}
		row.Link = respond.RelativeLink(row.Name)
		page.Rows = append(page.Rows, row)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'")
	_ = listingPage.Execute(w, page) // This fails only if the client has disconnected.
	return nil
}
