package ui

import (
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/view"
)

func listen(t *testing.T) *Server {
	s, err := Listen(0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.listener.Close() })
	return s
}

func TestDataNeedsTheTokenAndALoopbackHost(t *testing.T) {
	s := listen(t)
	assert.True(t, s.listener.Addr().(*net.TCPAddr).IP.IsLoopback())
	cluster, err := live.New(&rest.Config{Host: s.listener.Addr().String()}) // It is never run, so it sends nothing.
	require.NoError(t, err)
	handler := s.handler(cluster, view.Session{Cluster: "production"})
	own, bearer := s.listener.Addr().String(), "Bearer "+s.token
	_, port, _ := net.SplitHostPort(own)

	for name, c := range map[string]struct {
		method, host, path, authorization string
		status                            int
	}{
		"data":               {"GET", own, "/api/", bearer, http.StatusOK},
		"as localhost":       {"GET", "localhost:" + port, "/api/nodes/a", bearer, http.StatusOK},
		"the page":           {"GET", own, "/rollouts/a", "", http.StatusOK},
		"a script":           {"GET", own, "/web/main.js", "", http.StatusOK},
		"no token":           {"GET", own, "/api/", "", http.StatusUnauthorized},
		"an empty token":     {"GET", own, "/api/rollouts", "Bearer ", http.StatusUnauthorized},
		"another's token":    {"GET", own, "/api/rollouts/a", "Bearer " + listen(t).token, http.StatusUnauthorized},
		"token in the query": {"GET", own, "/api/nodes/a?token=" + s.token, "", http.StatusUnauthorized},
		"another host":       {"GET", "example.test:" + port, "/api/", bearer, http.StatusForbidden},
		"a longer host":      {"GET", "localhost.example.test:" + port, "/", bearer, http.StatusForbidden},
		"no port":            {"GET", "127.0.0.1", "/api/", bearer, http.StatusForbidden},
		"a write":            {"POST", own, "/api/", bearer, http.StatusMethodNotAllowed},
		"no such view":       {"GET", own, "/api/secrets", bearer, http.StatusNotFound},
		"a directory":        {"GET", own, "/web/views", "", http.StatusNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			request, response := httptest.NewRequest(c.method, c.path, nil), httptest.NewRecorder()
			request.Host = c.host
			request.Header.Set("Authorization", c.authorization)
			handler.ServeHTTP(response, request)
			assert.Equal(t, c.status, response.Code)
			assert.Equal(t, c.status == http.StatusOK && strings.HasPrefix(c.path, "/api/"), strings.Contains(response.Body.String(), "production"))
			assert.NotContains(t, response.Body.String(), s.token)
			assert.Empty(t, response.Header().Values("Set-Cookie"))
			policy := response.Header().Get("Content-Security-Policy")
			assert.Contains(t, policy, "default-src 'none'")
			assert.NotContains(t, policy, "unsafe")
		})
	}
}

func TestEveryFileHasATypeAndNoScriptParsesHTML(t *testing.T) {
	require.NoError(t, fs.WalkDir(assets, "web", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		assert.Contains(t, contentTypes, path.Ext(name))
		content, err := assets.ReadFile(name)
		assert.NotRegexp(t, `innerHTML|outerHTML|insertAdjacentHTML|DOMParser|document\.write`, string(content), name)
		return err
	}))
}

func TestALinkFromAnyPageNamesItsView(t *testing.T) {
	for link, want := range map[string]View{
		"/":                          "/",
		"http://127.0.0.1:9":         "/",
		"nodes/worker-1":             "/nodes/worker-1",
		"/rollouts/":                 "/rollouts",
		"//example.test/nodes/a":     "/nodes/a",
		"/?selector=a in (b)&group=": "/?group=&selector=a+in+%28b%29",
		"http://localhost:1/rollouts/a?revision=2#token=THEIRS": "/rollouts/a?revision=2",
	} {
		got, err := ParseView(link)
		require.NoError(t, err, link)
		assert.Equal(t, want, got, link)
	}
	for _, link := range []string{"worker-1", "/nodes", "/api/", "/nodes/a/b", "mailto:a", "%"} {
		_, err := ParseView(link)
		assert.ErrorContains(t, err, "is not the address of a view", link)
	}
}
