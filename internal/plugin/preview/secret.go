package preview

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// reasonSecretsNotChecked marks a config that the server may hold for a Secret.
const reasonSecretsNotChecked = "SecretsNotChecked"

// SecretChange is a secret that nodes gain, lose or get another value for.
type SecretChange struct {
	Name string `json:"name"`
	// From and To are SECRET/KEY. Either is empty if there is none, and they are
	// equal if only the value changes.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

func secretChanges(from, to render.Secrets) (changes []SecretChange) {
	key := func(secrets render.Secrets, name string) string {
		if secret, ok := secrets[name]; ok {
			return secret.String()
		}
		return ""
	}
	for _, name := range sets.List(sets.KeySet(from).Union(sets.KeySet(to))) {
		if from[name] != to[name] {
			changes = append(changes, SecretChange{name, key(from, name), key(to, name)})
		}
	}
	return changes
}

func (p printer) secrets(changes []SecretChange) {
	for _, change := range changes {
		path := render.SecretPath(change.Name) + ": "
		if change.From == change.To {
			p.Line(terminal.Yellow, "~ "+path+"another value of "+change.To)
			continue
		}
		if change.From != "" {
			p.Line(terminal.Red, "- "+path+change.From)
		}
		if change.To != "" {
			p.Line(terminal.Green, "+ "+path+change.To)
		}
	}
}

// noteSecrets says what is uncertain or unsafe about the secrets of an applied config.
func (p *predictor) noteSecrets(next model.Config) {
	if len(next.Spec.Secrets) == 0 {
		return
	}
	if labels := kubeletLabelsIn(next.Spec.NodeSelector); len(labels) > 0 {
		p.result.Warnings = append(p.result.Warnings, fmt.Sprintf(
			"%s has secrets and selects by %s, which a kubelet can set on its own Node to obtain them; "+
				"select by nodeNames, or by a label under %s/", next.Name, strings.Join(labels, ", "), corev1.LabelNamespaceNodeRestriction))
	}
	var before []configv1alpha1.SecretReference
	if live, ok := p.live.Configs[next.Name]; ok {
		before = slices.Collect(maps.Values(live.Spec.Secrets))
	}
	added := sets.New[string]()
	for _, reference := range next.Source.SecretReferences() {
		if !slices.Contains(before, reference) {
			added.Insert(render.Secret{SecretReference: reference}.String())
		}
	}
	if added.Len() > 0 {
		p.result.Notes = append(p.result.Notes, Remark{next.Name, reasonSecretsNotChecked, fmt.Sprintf(
			"diff reads no Secret; the edit is held unless %s has %s, labelled %s=%s",
			configv1alpha1.SecretsNamespace, strings.Join(sets.List(added), ", "), configv1alpha1.ComponentLabel, next.Spec.Component)})
	}
}

// kubeletLabelsIn returns the selector's keys that a kubelet can set, sorted. The selector may be nil.
func kubeletLabelsIn(selector *configv1alpha1.NodeSelector) []string {
	if selector == nil {
		return nil
	}
	keys := sets.KeySet(selector.MatchLabels)
	for _, requirement := range selector.MatchExpressions {
		keys.Insert(requirement.Key)
	}
	return slices.DeleteFunc(sets.List(keys), func(key string) bool { return !kubeletCanSet(key) })
}

// kubeletLabels are the single labels under kubernetes.io that NodeRestriction allows.
var kubeletLabels = sets.New(
	corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, corev1.LabelTopologyZone, corev1.LabelTopologyRegion,
	corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion, corev1.LabelInstanceType,
	"beta.kubernetes.io/os", "beta.kubernetes.io/arch",
)

// kubeletCanSet follows kube-apiserver's NodeRestriction admission plugin.
func kubeletCanSet(key string) bool {
	prefix, _, hasPrefix := strings.Cut(key, "/")
	under := func(domain string) bool {
		return hasPrefix && (prefix == domain || strings.HasSuffix(prefix, "."+domain))
	}
	reserved := under("kubernetes.io") || under("k8s.io")
	return !reserved || kubeletLabels.Has(key) || under(corev1.LabelNamespaceSuffixKubelet) || under(corev1.LabelNamespaceSuffixNode)
}
