package refusals

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

func TestOnlyAReadyKubeAPIServerCanForbid(t *testing.T) {
	const ok, forbidden = http.StatusOK, http.StatusForbidden
	const write, probe = "/prefix/api/v1/nodes", "/prefix/readyz"
	for name, c := range map[string]struct {
		answers  []int
		requests []string
		want     func(error) bool
	}{
		"allowed":                 {[]int{ok}, []string{write}, func(err error) bool { return err == nil }},
		"no right":                {[]int{forbidden, ok, forbidden}, []string{write, probe, write}, apierrors.IsForbidden},
		"ready a moment later":    {[]int{forbidden, ok, ok}, []string{write, probe, write}, func(err error) bool { return err == nil }},
		"no RBAC rules read yet":  {[]int{forbidden, forbidden}, []string{write, probe}, isOutage},
		"some RBAC rules missing": {[]int{forbidden, http.StatusInternalServerError}, []string{write, probe}, isOutage},
	} {
		t.Run(name, func(t *testing.T) {
			var requests []string
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				assert.Equal(t, "Bearer token", r.Header.Get("Authorization"))
				body, _ := io.ReadAll(r.Body)
				assert.Equal(t, r.URL.Path == write, len(body) > 0)
				w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
				w.WriteHeader(c.answers[len(requests)])
				requests = append(requests, r.URL.Path)
				_, _ = w.Write(body)
			}))
			defer server.Close()
			config := &rest.Config{Host: server.URL + "/prefix", BearerToken: "token"}
			require.NoError(t, Confirm(config))

			_, err := corev1client.NewForConfigOrDie(config).Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{})

			assert.True(t, c.want(err), "the error is %v", err)
			assert.Equal(t, c.requests, requests)
		})
	}
}

func isOutage(err error) bool { return err != nil && !apierrors.IsForbidden(err) }
