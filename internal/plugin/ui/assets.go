package ui

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed web
var assets embed.FS

// contentTypes does not depend on the machine's own table, which can be wrong on Windows.
var contentTypes = map[string]string{
	".css":  "text/css; charset=utf-8",
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

func servePage(w http.ResponseWriter, r *http.Request) { serveFile(w, r, "web/index.html") }

func serveAsset(w http.ResponseWriter, r *http.Request) {
	serveFile(w, r, strings.TrimPrefix(r.URL.Path, "/"))
}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	content, err := assets.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(content)
}
