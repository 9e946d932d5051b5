package ui

import (
	"cmp"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

// contentSecurityPolicy allows only the embedded files. With Trusted Types required
// and no policy allowed, the browser refuses to parse any string as HTML.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var securityHeaders = map[string]string{
	"Content-Security-Policy":      contentSecurityPolicy,
	"Cache-Control":                "no-store",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
}

// guard sets the security headers, and refuses a request for another host. A site
// whose name resolves to 127.0.0.1 could otherwise send requests as its own origin.
func guard(port int, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range securityHeaders {
			w.Header().Set(name, value)
		}
		host := url.URL{Host: r.Host}
		if name := host.Hostname(); name != "127.0.0.1" && name != "localhost" || cmp.Or(host.Port(), "80") != strconv.Itoa(port) {
			http.Error(w, fmt.Sprintf("the Host header must be 127.0.0.1:%d or localhost:%[1]d", port), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func requireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "the token is missing or wrong; open the address that kubectl nodeconfig ui printed", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
