package doctor

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"nodeconfig.dev/nodeconfig/internal/plugin/installed"
)

var oldestKubernetes = utilversion.MajorMinor(1, 32)

const (
	matchPlugin = "upgrade the install, or use the plugin of the server's version"
	applyCRDs   = "apply the manifests of the plugin's version, or use the plugin of the server's version"
)

// checkVersions takes the names of the CRDs that the cluster does not serve.
func (e *exam) checkVersions(ctx context.Context, f *findings, missing []string) {
	checkKubernetes(f, e.kubernetesVersion)
	if len(missing) > 0 {
		f.add(Problem, applyCRDs, "the cluster lacks the CRDs %s", sample(missing))
	}
	e.checkSchemas(ctx, f)
	agents := map[string][]string{}
	if e.snapshot.err == nil {
		for _, object := range e.snapshot.value.Undecodable {
			f.add(Problem, "use the plugin of the server's version; if this stays, correct the field", "%v", object)
		}
		for _, node := range e.snapshot.value.Nodes {
			for i := range node.Reports {
				// An agent that predates the field tells no version.
				if v := node.Reports[i].AgentVersion; v != "" && !slices.Contains(agents[v], node.Facts.Name) {
					agents[v] = append(agents[v], node.Facts.Name)
				}
			}
		}
	}
	if e.server.err != nil {
		f.add(Skipped, "fix the aggregation first", "the server's version is unknown while it does not answer")
		return
	}
	checkSkew(f, e.server.value, e.pluginVersion, agents)
}

func checkKubernetes(f *findings, version string) {
	if parsed, err := utilversion.ParseGeneric(version); err == nil && parsed.LessThan(oldestKubernetes) {
		f.add(Problem, "upgrade Kubernetes to "+oldestKubernetes.String()+" or later", "Kubernetes %s is too old", version)
	}
}

// checkSkew takes the nodes of each version of the agents.
func checkSkew(f *findings, server, plugin string, agents map[string][]string) {
	if server == "" {
		f.add(Problem, matchPlugin, "the server tells no version, so it is older than this plugin, whose previews may follow rules that it lacks")
		return
	}
	switch ahead, known := releasesAhead(plugin, server); {
	case !known:
		f.add(Warning, "use the plugin of the server's version", "the plugin is %s and the server is %s, and it is not known which is newer", plugin, server)
	case ahead > 0:
		f.add(Problem, matchPlugin, "the plugin is %s and the server is %s, so previews may follow rules that the server lacks", plugin, server)
	case ahead < -1:
		f.add(Problem, "upgrade the plugin", "the plugin is %s, more than one release behind the server's %s", plugin, server)
	default:
		f.ok("the server is %s and the plugin is %s", server, plugin)
	}
	// These are only warnings, because an agent that is built on the library has versions of its own.
	for _, version := range slices.Sorted(maps.Keys(agents)) {
		const remedy = "run the agent of the server's version, unless this is an agent of your own"
		switch ahead, known := releasesAhead(version, server); {
		case !known:
			f.add(Warning, remedy, "agents are %s and the server is %s, on %s", version, server, sample(agents[version]))
		case ahead < -1 || ahead > 1:
			f.add(Warning, remedy, "agents are %s, more than one release from the server's %s, on %s", version, server, sample(agents[version]))
		}
	}
}

// releasesAhead counts minor versions. The first release of a major version may follow any
// of the one before, so it counts as one. Builds that are named by a commit have no order.
func releasesAhead(version, base string) (ahead int, known bool) {
	a, errA := utilversion.ParseSemantic(version)
	b, errB := utilversion.ParseSemantic(base)
	switch {
	case errA != nil || errB != nil:
		return 0, version == base
	case a.Major() < b.Major():
		ahead, _ = releasesAhead(base, version)
		return -ahead, true
	case a.Major() > b.Major():
		return int(a.Major() - b.Major() + a.Minor()), true
	}
	return int(a.Minor()) - int(b.Minor()), true
}

// missingResources uses discovery, which every user may read.
func (e *exam) missingResources(ctx context.Context) (missing []string, err error) {
	crds, err := shippedCRDs()
	if err != nil {
		return nil, err
	}
	for _, crd := range crds {
		var list metav1.APIResourceList
		data, err := discover(ctx, e.kube, crd.Spec.Group+"/"+crd.Spec.Versions[0].Name).Raw()
		if err == nil {
			err = json.Unmarshal(data, &list)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		if !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == crd.Spec.Names.Plural }) {
			missing = append(missing, crd.Name)
		}
	}
	return missing, nil
}

// checkSchemas finds CRDs that an upgrade has left behind. kube-apiserver silently drops the fields that they lack.
func (e *exam) checkSchemas(ctx context.Context, f *findings) {
	crds, _ := shippedCRDs() // missingResources has returned this error.
	for _, want := range crds {
		var have apiextensionsv1.CustomResourceDefinition
		switch err := e.get(ctx, installed.CRDs, want.Name, &have); {
		case apierrors.IsNotFound(err):
			continue
		case err != nil:
			f.failed("the CRDs", err)
			return
		}
		for _, version := range have.Spec.Versions {
			if version.Name != want.Spec.Versions[0].Name || version.Schema == nil {
				continue
			}
			if lacking := missingFields("", want.Spec.Versions[0].Schema.OpenAPIV3Schema, version.Schema.OpenAPIV3Schema); len(lacking) > 0 {
				f.add(Problem, applyCRDs, "the CRD %s is older than this plugin, and drops %s", want.Name, sample(lacking))
			}
		}
	}
}

func missingFields(path string, want, have *apiextensionsv1.JSONSchemaProps) (missing []string) {
	switch {
	case want == nil || have == nil:
		return nil
	case ptr.Deref(want.XPreserveUnknownFields, false) && !ptr.Deref(have.XPreserveUnknownFields, false):
		return []string{"newer fields of " + path}
	case want.Items != nil && have.Items != nil:
		return missingFields(path, want.Items.Schema, have.Items.Schema)
	case want.AdditionalProperties != nil && have.AdditionalProperties != nil:
		return missingFields(path, want.AdditionalProperties.Schema, have.AdditionalProperties.Schema)
	}
	for _, name := range slices.Sorted(maps.Keys(want.Properties)) {
		wanted, child := want.Properties[name], strings.TrimPrefix(path+"."+name, ".")
		if found, ok := have.Properties[name]; ok {
			missing = append(missing, missingFields(child, &wanted, &found)...)
		} else {
			missing = append(missing, child)
		}
	}
	return missing
}
