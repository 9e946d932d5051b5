package apiserver

import (
	"net/http"

	"nodeconfig.dev/nodeconfig/internal/version"
)

// withVersion tells every authorized caller the server's version. The path /version cannot,
// because kube-apiserver answers that itself.
func withVersion(api http.Handler) http.Handler {
	own := version.Get()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(version.Header, own)
		api.ServeHTTP(w, r)
	})
}
