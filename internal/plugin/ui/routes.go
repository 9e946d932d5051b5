package ui

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/view"
)

// builder returns the data of one view.
type builder func(r *http.Request, world *view.World, cluster *live.Cluster) *view.Page

// routes has every view, by the pattern of its path.
var routes = map[string]builder{
	"/{$}": func(r *http.Request, world *view.World, _ *live.Cluster) *view.Page {
		return world.Fleet(view.ParseFilter(r.URL.Query()))
	},
	"/rollouts": func(_ *http.Request, world *view.World, _ *live.Cluster) *view.Page {
		return world.Rollouts()
	},
	"/rollouts/{name}": func(r *http.Request, world *view.World, _ *live.Cluster) *view.Page {
		return world.Rollout(r.PathValue("name"), r.URL.Query().Get("revision"))
	},
	"/nodes/{name}": func(r *http.Request, world *view.World, cluster *live.Cluster) *view.Page {
		return world.Node(r.PathValue("name"), cluster)
	},
}

// View is the path and the query of a view.
type View string

// FirstView is the fleet.
const FirstView View = "/"

// ParseView returns the view of an address, which may come from another user's
// page or be only a path. Its host and its token are ignored.
func ParseView(address string) (View, error) {
	known := http.NewServeMux()
	for pattern := range routes {
		known.HandleFunc(pattern, http.NotFound)
	}
	address, _, _ = strings.Cut(address, "#")
	if parsed, err := url.Parse(address); err == nil {
		found := &url.URL{Path: "/" + strings.Trim(parsed.Path, "/"), RawQuery: parsed.Query().Encode()}
		if _, pattern := known.Handler(&http.Request{URL: found}); pattern != "" && parsed.Opaque == "" {
			return View(found.String()), nil
		}
	}
	return "", fmt.Errorf("%q is not the address of a view; give a link from the page, or a path such as /nodes/NAME or /rollouts/NAME", address)
}
