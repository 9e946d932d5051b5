//go:build screenshots

package ui

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/test/harness"
)

var screenshots = flag.String("screenshots", "", "the directory for the pictures")

const stagesByPool = `{"spec":{"stages":[
	{"name":"dev","nodeSelector":{"matchLabels":{"pool":"dev"}}},
	{"name":"batch","nodeSelector":{"matchLabels":{"pool":"batch"}}},
	{"name":"prod","approval":true}]}}`

// TestScreenshots is what hack/screenshot.sh runs.
func TestScreenshots(t *testing.T) {
	require.NotEmpty(t, *screenshots, "-screenshots is not set")
	d := startDemo(t, 4*harness.Timeout, "--nodes=300", "--real-agents=1")
	p := startPlugin(t, d.kubeconfig)
	b := openTab(t, p.address)
	b.sees("#attention", "Nothing needs attention")

	d.change("web-workers", "Free memory for the cache", `{"config":{"workers":0}}`)
	b.sees("#attention", "was rolled back")
	node := d.kubectl("get", "clusterconfig", "web-workers", "-o=jsonpath={.status.failures[0].nodeName}")
	d.kubectl("patch", "componentpolicy", "web", "--type=merge", "-p", stagesByPool)
	d.change("web-defaults", "Give slow clients more time", `{"config":{"limits":{"timeoutSeconds":60}}}`)
	b.sees("#attention", "waits for an approval")
	for _, drifted := range []string{"node-94", "node-97"} {
		d.kubectl("patch", "nodeconfig", drifted, "--subresource=status", "--type=json", "-p", `[{"op":"add","path":"/status/components/0/drift","value":[
			{"resource":"file:web.yaml","message":"was edited","diff":"@@ -4 +4 @@\n-logLevel: info\n+logLevel: trace\n"}]}]`)
	}
	b.sees("#attention", "has drifted on 2 nodes")

	save := func(name, path, text string) {
		b.open(p.origin + path)
		b.sees("main", text)
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
	for _, scheme := range []string{"light", "dark"} {
		b.prefer(scheme)
		save("fleet-"+scheme, "/?group=rack", "Needs attention")
		save("rollouts-"+scheme, "/rollouts", "web-zone-a")
		save("staged-"+scheme, "/rollouts/web-defaults", "Stages")
		save("failed-"+scheme, "/rollouts/web-workers", "Failures")
		save("node-"+scheme, "/nodes/"+node, "web: applied")
	}
	b.prefer("light")
	b.resize(1280, 720, 1.5)
	save("readme", "/?group=rack", "Needs attention")
}
