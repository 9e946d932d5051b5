package cluster

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/rest/fake"
)

const testInterval = 20 * time.Second

// answering returns a request that gets the status after the delay, and the queries that it has sent.
func answering(status int, delay time.Duration) (request *rest.Request, queries *[]string) {
	queries = new([]string)
	client := fake.RESTClient{NegotiatedSerializer: scheme.Codecs, Client: fake.CreateHTTPClient(func(r *http.Request) (*http.Response, error) {
		*queries = append(*queries, r.URL.RawQuery)
		time.Sleep(delay)
		body := io.NopCloser(strings.NewReader(`{"intervalMilliseconds": 20000}`))
		return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {"30"}}, Body: body}, nil
	})}
	return client.Post(), queries
}

func TestReportsCarryHeartbeatsOnlyWhileTheServerTakesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Carrier
		beat := func(status int) {
			request, _ := answering(status, 0)
			_, err := c.Beat(t.Context(), request, "node", "web", "db")
			require.Equal(t, status == http.StatusOK, err == nil)
		}
		report := func(status int) (query string, postponed time.Duration) {
			request, queries := answering(status, 0)
			c.Report(t.Context(), request)
			return (*queries)[0], c.Postpone(time.Now(), time.Now())
		}
		query, postponed := report(http.StatusOK)
		assert.Empty(t, query)
		assert.Zero(t, postponed)

		beat(http.StatusOK)
		_, postponed = report(http.StatusBadRequest)
		assert.Zero(t, postponed)
		query, postponed = report(http.StatusOK)
		assert.Equal(t, "component=web&component=db", query)
		assert.InDelta(t, testInterval*19/20, postponed, float64(testInterval/20))

		beat(http.StatusForbidden)
		query, postponed = report(http.StatusOK)
		assert.Empty(t, query)
		assert.Zero(t, postponed)
	})
}

func TestHeartbeatWaitsHalfAnIntervalForAReportInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Carrier
		request, _ := answering(http.StatusOK, 0)
		_, err := c.Beat(t.Context(), request, "node", "web")
		require.NoError(t, err)
		stuck, _ := answering(http.StatusOK, time.Minute)
		go c.Report(t.Context(), stuck)
		synctest.Wait()

		due := time.Now()
		for more := c.Postpone(due, due); more > 0; more = c.Postpone(due, time.Now()) {
			time.Sleep(more)
		}
		assert.Equal(t, testInterval/2, time.Since(due))
		time.Sleep(time.Minute)
	})
}

func TestSlowAnswerToAReportPostponesTheHeartbeatByHalfAnIntervalAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Carrier
		request, _ := answering(http.StatusOK, 0)
		_, err := c.Beat(t.Context(), request, "node", "web")
		require.NoError(t, err)
		slow, _ := answering(http.StatusOK, testInterval)
		require.NoError(t, c.Report(t.Context(), slow).Error())
		assert.InDelta(t, testInterval*9/20, c.Postpone(time.Now(), time.Now()), float64(testInterval/20))
	})
}

func TestReportObeysRetryAfterUnlessItHasQueued(t *testing.T) {
	for queued, returnsAfter := range map[time.Duration]time.Duration{time.Second: 31 * time.Second, 15 * time.Second: 15 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			request, queries := answering(http.StatusTooManyRequests, queued)
			began := time.Now()
			assert.True(t, apierrors.IsTooManyRequests(new(Carrier).Report(t.Context(), request).Error()))
			assert.Equal(t, returnsAfter, time.Since(began))
			assert.Len(t, *queries, 1)
		})
	}
}
