// Package web holds the web page: static files that read the public JSON API.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"

	"github.com/gorilla/mux"
)

// policy lets the page load only its own files and call only this server. It requires Trusted
// Types and allows no policy for them, so the browser refuses to turn any string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed static
var static embed.FS

// mediaTypes is used in place of the operating system's MIME table, which may be wrong.
// Browsers refuse a JavaScript module that has the wrong type.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Page serves the page itself.
func Page(w http.ResponseWriter, r *http.Request) { serve(w, r, "index.html") }

// Asset serves the script, style sheet or icon that has the route's {name}.
func Asset(w http.ResponseWriter, r *http.Request) { serve(w, r, mux.Vars(r)["name"]) }

func serve(w http.ResponseWriter, r *http.Request, name string) {
	content, err := static.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	sum := sha256.Sum256(content)
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)])
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sum[:8]))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}
