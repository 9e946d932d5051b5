package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

func TestPromiseEndsOnlyOnARefusalThatLasts(t *testing.T) {
	const interval = 20 * time.Second
	refusal, outage, now := apierrors.NewNotFound(v1alpha1.Resource(resource), ""), errors.New("no route"), time.Unix(1, 0)
	var pace HeartbeatPace
	assert.Greater(t, pace.Next(0, refusal, now), interval, "an older server is not asked often")
	assert.True(t, pace.Refused)

	assert.LessOrEqual(t, pace.Next(interval, nil, now), interval)
	assert.False(t, pace.Refused)
	for i := range 20 {
		assert.Less(t, pace.Next(0, outage, now.Add(time.Duration(i)*interval)), interval/2)
	}
	pace.Next(0, refusal, now)
	pace.Next(0, refusal, now.Add(interval/2-1))
	assert.False(t, pace.Refused)
	pace.Next(0, refusal, now.Add(interval/2))
	assert.True(t, pace.Refused)
}

func withEntry(entry v1alpha1.ComponentStatus) *v1alpha1.NodeConfig {
	return &v1alpha1.NodeConfig{Status: v1alpha1.NodeConfigStatus{Components: []v1alpha1.ComponentStatus{entry}}}
}

func TestAgentThatSeesItsMarkSendsAHeartbeatEarly(t *testing.T) {
	requests := make(chan string, 10)
	client, _ := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, `{"intervalMilliseconds": 3600000}`)
		requests <- r.Method + " " + r.URL.String()
	})
	defer client.StartHeartbeats(t.Context(), []string{"web", "db"}, true)()
	const heartbeat = "POST /apis/nodeconfig.dev/v1alpha1/nodeconfigs/node-0/heartbeat?component=web&component=db"
	require.Equal(t, heartbeat, receive(t, requests))
	client.publish(withEntry(v1alpha1.ComponentStatus{Name: "db", LostSince: &metav1.Time{}}))
	require.Equal(t, heartbeat, receive(t, requests))
}

func TestPromiseOfHeartbeatsErasesNoEarlierResult(t *testing.T) {
	reports := make(chan v1alpha1.ComponentStatus, 10)
	client, run := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		object := new(v1alpha1.NodeConfig)
		assert.NoError(t, json.NewDecoder(r.Body).Decode(object))
		assert.NoError(t, json.NewEncoder(w).Encode(object))
		reports <- object.Status.Components[0]
	})
	earlier := v1alpha1.ComponentStatus{Name: "web", Result: v1alpha1.ResultApplied, ObservedHash: "a", ReportedBy: "someone"}
	client.promisesHeartbeats.Store(true)
	client.publish(withEntry(earlier))
	run(client.Reporter("web", "").Run)
	earlier.Heartbeats, earlier.ReportedBy = true, ""
	assert.Equal(t, earlier, receive(t, reports))
}

func TestNewAgentSendsItsFirstHeartbeatOnceItHasAnEntry(t *testing.T) {
	hadEntry := make(chan bool, 10)
	var client *Client
	client, _ = scripted(t, func(w http.ResponseWriter, _ *http.Request) {
		view, _ := client.View()
		hadEntry <- view.Entry("web") != nil
		_, _ = fmt.Fprint(w, `{"intervalMilliseconds": 3600000}`)
	})
	defer client.StartHeartbeats(t.Context(), []string{"web"}, false)()
	client.publish(withEntry(v1alpha1.ComponentStatus{Name: "another"}))
	client.publish(withEntry(v1alpha1.ComponentStatus{Name: "web"}))
	assert.True(t, receive(t, hadEntry))
}
