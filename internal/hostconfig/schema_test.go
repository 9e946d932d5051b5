package hostconfig

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

func shippedSchema(t *testing.T) configv1alpha1.Content {
	data, err := os.ReadFile("../../artifacts/agent/host-schema.yaml")
	require.NoError(t, err)
	var config configv1alpha1.ClusterConfig
	require.NoError(t, yaml.UnmarshalStrict(data, &config))
	return config.Spec.Content
}

// server returns a function that merges layers, lowest priority first, under the shipped schema.
func server(t *testing.T) func(layers ...[]byte) *render.Result {
	schema := render.Compile("host-schema", shippedSchema(t))
	require.NoError(t, schema.Err())
	return func(layers ...[]byte) *render.Result {
		return render.Render(append(sourcesOf(layers...), schema), &render.Node{Name: "node-0"})
	}
}

func sourcesOf(layers ...[]byte) (sources []*render.Source) {
	for i, layer := range layers {
		content := configv1alpha1.Content{Component: "host", Priority: int32(i), Config: &runtime.RawExtension{Raw: layer}}
		sources = append(sources, render.Compile(fmt.Sprint("layer-", i), content))
	}
	return sources
}

func TestSchemaHasTheFieldsThatRenderReads(t *testing.T) {
	var schema apiextensionsv1.JSONSchemaProps
	require.NoError(t, yaml.Unmarshal(shippedSchema(t).Schema.Raw, &schema))
	fields := func(schema apiextensionsv1.JSONSchemaProps) []string {
		return slices.Collect(maps.Keys(schema.Properties))
	}
	assert.ElementsMatch(t, configFields, fields(schema))
	for kind, want := range map[string][]string{
		"files": fileFields, "directories": directoryFields, "sysctls": sysctlFields, "modules": moduleFields, "units": unitFields, "checks": checkFields,
	} {
		resource := *schema.Properties[kind].AdditionalProperties.Schema
		assert.ElementsMatch(t, want, fields(resource), kind)
		if kind != "checks" {
			assert.ElementsMatch(t, onChangeFields, fields(resource.Properties["onChange"]), kind)
		}
	}
	for _, test := range counted {
		assert.EqualValues(t, test.limit, *schema.Properties[test.kind].MaxProperties, test.kind)
	}
}

func TestSchemaPassesAValidConfigUnchanged(t *testing.T) {
	config := toJSON(t, everyField)
	served := server(t)(config)
	require.Equal(t, nodeconfigv1alpha1.ComponentPresent, served.State, served.Message)
	assert.Equal(t, render.Render(sourcesOf(config), &render.Node{}).Hash, served.Hash)
	host, err := Render(served.Config.Bytes(), inputs)
	require.NoError(t, err)
	assert.Equal(t, mustRender(t, everyField), host)
}

func TestSchemaHoldsMistakesAndRenderFindsTheRest(t *testing.T) {
	serve := server(t)
	for _, test := range invalid {
		served := serve(toJSON(t, test.config))
		assert.Equal(t, test.held, served.State == nodeconfigv1alpha1.ComponentBlocked, "%s: %s", test.config, served.Message)
		assert.NotContains(t, served.Message, "failed rule", "a rule's message has failed")
		if served.State == nodeconfigv1alpha1.ComponentPresent {
			_, err := Render(served.Config.Bytes(), inputs)
			assert.ErrorContains(t, err, test.want, test.config)
		}
	}
	assert.Contains(t, serve(toJSON(t, `files: {/a: {content: a, mode: 0644}}`)).Message, `in quotes, such as "0644"`)
	assert.Contains(t, serve(toJSON(t, `files: {/a: {content: a}, /b/: {content: a}}`)).Message, "/b/ is not an absolute, clean path")
}

func TestLayersMergeInsideResources(t *testing.T) {
	served := server(t)(
		toJSON(t, `{files: {/a: {format: JSON, data: {a: {b: 1, c: 1}}}, /b: {template: a, values: {a: {b: 1}}}, /c: {content: a}},
			sysctls: {a.a: 1, a.b: {value: 1, observe: true}}, units: {a.service: {onChange: {}, dropIns: {a: {Service: {A: 1}}}}}}`),
		toJSON(t, `{files: {/a: {data: {a: {c: 2}}}, /b: {values: {a: {c: {$cel: node.name}}}}, /c: {content: {$delete: true}, absent: true}},
			sysctls: {a.a: {value: 2}, a.b: {value: 2}}, units: {a.service: {dropIns: {a: {Service: {B: 2}}}}}}`),
	)
	require.Empty(t, served.Message)
	assert.JSONEq(t, string(toJSON(t, `{
		files: {/a: {format: JSON, data: {a: {b: 1, c: 2}}}, /b: {template: a, values: {a: {b: 1, c: node-0}}}, /c: {absent: true}},
		sysctls: {a.a: {value: 2}, a.b: {value: 2, observe: true}}, units: {a.service: {onChange: {}, dropIns: {a: {Service: {A: 1, B: 2}}}}}}`)),
		string(served.Config.Bytes()))
}

func TestSchemaAcceptsTheLargestCounts(t *testing.T) {
	var layers [][]byte
	for _, test := range counted {
		// One ClusterConfig is too small for all the files.
		for _, half := range []string{"1%d", "2%d"} {
			layers = append(layers, many(test.kind, strings.Replace(test.name, "%d", half, 1), test.limit/2, test.resource))
		}
	}
	served := server(t)(layers...)
	assert.Equal(t, nodeconfigv1alpha1.ComponentPresent, served.State, served.Message)
}

func TestSchemaLetsEachOf5000NodesHaveItsOwnValue(t *testing.T) {
	served := server(t)(
		many("files", "/etc/conf.d/file-%d.conf", 200, `{"content":"a","mode":"0644","onChange":{"restart":["a.service"]}}`),
		many("sysctls", "net.ipv4.setting%d", 50, `1`),
		toJSON(t, `files: {/etc/name: {content: {$cel: node.name}}}`),
	)
	require.Empty(t, served.Message)
	assert.Less(t, served.Cost.Work*5000, render.FleetLimit.Work)
}

func TestExampleOfTheReferenceIsValid(t *testing.T) {
	page, err := os.ReadFile("../../docs/host-config.md")
	require.NoError(t, err)
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	var config configv1alpha1.ClusterConfig
	require.NoError(t, yaml.UnmarshalStrict([]byte(example), &config))
	served := server(t)(config.Spec.Config.Raw)
	require.Empty(t, served.Message)
	host, err := Render(served.Config.Bytes(), inputs)
	require.NoError(t, err)
	assert.Len(t, host.Files, 10)
}
