// Package undecodable stores objects that the Go types cannot hold, as a cluster
// with older or edited CRDs may have them. It imports the harness only.
package undecodable

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nodeconfig.dev/nodeconfig/test/harness"
)

// Store sets a field of an object to a JSON value that the shipped CRD
// may refuse. It first lets the CRD accept any value at path, which is the field's
// path with "/" between its parts.
func Store(t *testing.T, c *harness.Cluster, crd, name, path, value string) {
	t.Helper()
	// A NodeReport's spec has no schema to loosen.
	if !strings.HasPrefix(crd, "nodereports.") {
		c.Kubectl("patch", "crd", crd, "--type=json", "-p", fmt.Sprintf(
			`[{"op":"replace","path":"/spec/versions/0/schema/openAPIV3Schema%s","value":{"x-kubernetes-preserve-unknown-fields":true}}]`,
			strings.ReplaceAll(path, "/", "/properties/")))
	}
	harness.Eventually(t, func(collect *assert.CollectT) {
		result := c.TryKubectl("", "patch", crd, name, "--type=json", "-p", fmt.Sprintf(`[{"op":"add","path":%q,"value":%s}]`, path, value))
		assert.Zero(collect, result.ExitCode, result.Stderr)
	})
}
