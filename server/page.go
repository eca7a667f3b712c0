package server

import (
	"net/http"

	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/web"
)

func servePage(_ *site, w http.ResponseWriter, r *http.Request) { web.Serve(w, r, web.Index) }

func servePageAsset(_ *site, w http.ResponseWriter, r *http.Request) {
	web.Serve(w, r, mux.Vars(r)["name"])
}

// redirectToPage adds the slash that the page's relative links need.
func redirectToPage(_ *site, w http.ResponseWriter, r *http.Request) { redirectToDirectory(w, r) }
