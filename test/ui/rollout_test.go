package ui

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

// run copies the command of an action, and runs it.
func run(b *tab, s *scene.Scene, verb string) {
	b.t.Helper()
	s.Kubectl(strings.Fields(b.copy(fmt.Sprintf(`[data-verb=%q] button`, verb)))[1:]...)
}

func TestARolloutIsShownAsItGoesThroughItsStages(t *testing.T) {
	takeTurn(t)
	s := scene.New(t, "staged", 4)
	s.Establish("a", `config: {v: 1}`)
	policy := func(wait int) {
		s.Apply(fmt.Sprintf(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ComponentPolicy, metadata: {name: %s}, spec: {stages: [
			{name: dev, nodeSelector: {matchLabels: {topology.kubernetes.io/zone: a}}}, {name: prod, approval: true, waitSeconds: %d}]}}`, s.Name, wait))
	}
	policy(3600)
	s.Kubectl("wait", "--for=condition=Ready", "componentpolicy/"+s.Name)
	p := startPlugin(t, s.Kubeconfig(), "/rollouts/"+s.Full("a"))
	b := openTab(t, p.address)
	b.sees(".heading", "Rolled out")

	s.Set("a", `config: {v: 2}, rollout: {canarySeconds: 600}`)
	canary := s.AwaitSlots(1)[0]
	b.sees("#canaries", canary, "no result yet")
	b.seesCells(`a.cell[data-state="InFlight"]`, canary)
	b.sees("#change", "- v: 1", "+ v: 2")
	s.Succeed(canary)
	b.sees("#canaries", "healthy so far", "in 9 min")

	run(b, s, "Pause")
	b.sees(".heading", "Paused")
	run(b, s, "Resume")
	s.Steer("a", "canarySeconds: 0")
	waiting := s.Play(scene.Healthy, "a", configv1alpha1.ReasonWaitingForStage)
	b.sees("#status .until", "in 59 min")
	assert.Equal(t, waiting.Status.WaitingUntil.UTC().Format(time.RFC3339), evaluate[string](t, b, "document.querySelector('#status time').dateTime"))
	b.sees(".stages > :nth-child(1)", "dev", "Done", "2 of 2 nodes updated")
	b.sees(".stages > :nth-child(2)", "prod", "Waiting", "0 of 2 nodes updated", "Needs an approval", "Waits 1h0m0s")

	policy(0)
	b.sees(".heading", "Waiting for approval")
	b.click("a.brand")
	b.sees("#underway", s.Full("a"), "2 of 4 updated", "stage prod")
	b.click(fmt.Sprintf(`#underway a[href$=%q]`, s.Full("a")))
	run(b, s, "Approve")
	s.Play(scene.FailOn(`{"v":2}`), "a", configv1alpha1.ReasonRolledBack)
	b.sees("#failures", scene.FailureReason, scene.FailureMessage, "ago")
	run(b, s, "Retry")
	b.sees(".heading", "Canary")
}

func TestAFirstRolloutIsUndoneByDeletingItsConfig(t *testing.T) {
	takeTurn(t)
	s := scene.New(t, "first", 1)
	s.Register(s.Nodes...)
	s.Set("a", `config: {v: 1}`)
	s.Play(scene.FailOn(`{"v":1}`), "a", configv1alpha1.ReasonHalted)
	p := startPlugin(t, s.Kubeconfig(), "/nodes/"+s.Nodes[0])
	b := openTab(t, p.address)
	b.sees(".incident", "Caused by a change to "+s.Full("a"), "+ v: 1", "kubectl delete clusterconfig "+s.Full("a"))
	b.sees("#history", s.Name+": failed", scene.FailureReason)
}

func TestANodeShowsItsPermitAndItsPods(t *testing.T) {
	takeTurn(t)
	s := scene.New(t, "permit", 1)
	node := s.Nodes[0]
	s.Apply(fmt.Sprintf(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: MaintenancePolicy, metadata: {name: %s},
		spec: {paused: true, nodeSelector: {matchLabels: {test: %[1]s}}}}`, s.Name))
	s.Establish("a", `config: {pods: {$cel: "size(pods) + 40"}}`)
	p := startPlugin(t, s.Kubeconfig(), "/nodes/"+node)
	b := openTab(t, p.address)
	b.sees("#maintenance", "Ready", "Schedulable", "None held or needed")
	b.sees("#component-"+s.Name, "/pods 40", "by size(pods) + 40")

	config := s.Get(node)
	report := s.Reported(config)
	report.Needs = &v1alpha1.Need{Hash: s.Component(config).Hash, Disruption: v1alpha1.DisruptionReboot}
	s.Report(node, report)
	b.sees("#maintenance", "Paused", "MaintenancePolicy "+s.Name)
	s.Kubectl("patch", "maintenancepolicy", s.Name, "--type=merge", "-p", `{"spec":{"paused":false}}`)
	b.sees("#maintenance", "Cordoned", "began")

	// An auditor may not list Pods, and gets the values that the server has computed.
	s.Kubectl("create", "clusterrolebinding", s.Name, "--clusterrole=nodeconfig-auditor", "--user="+s.Name)
	b.open(startPlugin(t, s.Kubeconfig(), "/nodes/"+node, "--as="+s.Name).address)
	b.sees(".notes", "without their origins", "pods")
	b.sees("#component-"+s.Name, `"pods": 40`)
}
