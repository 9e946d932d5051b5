package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

func compared(differences ...v1alpha1.Difference) *v1alpha1.ComponentStatus {
	report := &v1alpha1.ComponentStatus{Name: "web", ObservedHash: "a", Result: v1alpha1.ResultApplied}
	report.SetDifferences(differences)
	return report
}

func TestDriftIsComparedByValue(t *testing.T) {
	motd := v1alpha1.Difference{Resource: "file:/etc/motd", Diff: "+a"}
	assert.True(t, sameReport(compared(motd), compared(motd)))
	assert.True(t, sameReport(compared(), compared()))
	assert.False(t, sameReport(compared(motd), compared(v1alpha1.Difference{Resource: motd.Resource, Diff: "+b"})))

	unchecked, repaired := compared(), compared()
	unchecked.Drift, repaired.Repairs = nil, 1
	assert.False(t, sameReport(compared(), unchecked))
	assert.False(t, sameReport(compared(), repaired))
}

func TestRegistrationWithDriftErasesNoResult(t *testing.T) {
	registration := &v1alpha1.ComponentStatus{Name: "web", Repairs: 1}
	registration.SetDifferences(nil)
	view := View{NodeConfig: &v1alpha1.NodeConfig{Status: v1alpha1.NodeConfigStatus{Components: []v1alpha1.ComponentStatus{*compared()}}}}
	reporter := &Reporter{component: "web"}
	assert.True(t, reporter.isDelivered(view, registration, delivery{}))
	assert.False(t, reporter.lacksOnlyExtras(view, registration))
}

func TestResultGetsPastAServerThatRefusesOneFieldAtATime(t *testing.T) {
	requests := 0
	client, _ := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		requests++
		object := new(v1alpha1.NodeConfig)
		assert.NoError(t, json.NewDecoder(r.Body).Decode(object))
		refuse := func(field string) {
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":500,"message":%q}`,
				`.status.components[name="web"].`+field+": field not declared in schema")
		}
		switch report := object.Status.Components[0]; {
		case report.Drift != nil:
			refuse("drift")
		case report.AgentVersion != "":
			refuse("agentVersion")
		default:
			assert.NoError(t, json.NewEncoder(w).Encode(object))
		}
	})
	reporter, report := client.Reporter("web", "v1"), compared(v1alpha1.Difference{Resource: "file:/etc/motd"})
	var last delivery
	require.NoError(t, reporter.write(t.Context(), "uid", report, &last))
	assert.Equal(t, 3, requests)
	assert.Equal(t, v1alpha1.ResultApplied, last.stored.Result)

	view := View{NodeConfig: &v1alpha1.NodeConfig{Status: v1alpha1.NodeConfigStatus{Components: []v1alpha1.ComponentStatus{*last.stored}}}}
	assert.True(t, reporter.isDelivered(view, report.DeepCopy(), last), "the missing drift causes no further write")
	assert.False(t, reporter.offerExtras)
}

func needing(hash string) *v1alpha1.ComponentStatus {
	report := compared()
	report.Needs, report.ObservedPermitID = &v1alpha1.Need{Hash: hash, Disruption: v1alpha1.DisruptionDrain}, "earlier"
	return report
}

func TestNeedIsComparedByValue(t *testing.T) {
	assert.True(t, sameReport(needing("b"), needing("b")))
	assert.False(t, sameReport(needing("b"), needing("c")))
}

func TestResultGetsPastAServerThatKnowsNoPermits(t *testing.T) {
	client, _ := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		object := new(v1alpha1.NodeConfig)
		assert.NoError(t, json.NewDecoder(r.Body).Decode(object))
		if report := object.Status.Components[0]; report.Needs == nil && report.ObservedPermitID == "" {
			assert.NoError(t, json.NewEncoder(w).Encode(object))
			return
		}
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":500,"message":%q}`,
			`.status.components[name="web"].needs: field not declared in schema`)
	})
	reporter := client.Reporter("web", "v1")
	var last delivery
	require.NoError(t, reporter.write(t.Context(), "uid", needing("b"), &last))
	assert.Equal(t, v1alpha1.ResultApplied, last.stored.Result)

	view := View{NodeConfig: &v1alpha1.NodeConfig{Status: v1alpha1.NodeConfigStatus{Components: []v1alpha1.ComponentStatus{*last.stored}}}}
	assert.True(t, reporter.isDelivered(view, needing("b"), last), "the missing need causes no further write")
	assert.True(t, reporter.lacksOnlyExtras(view, needing("b")), "it is offered again after the next watch")
}
