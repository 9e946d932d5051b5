package render

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

var (
	deletedSecret = Secret{SecretReference: configv1alpha1.SecretReference{Delete: true}}
	oldPassword   = Secret{configv1alpha1.SecretReference{Name: "login", Key: "password"}, "old"}
	newPassword   = Secret{oldPassword.SecretReference, "new"}
	token         = Secret{configv1alpha1.SecretReference{Name: "login", Key: "token"}, "token"}
)

func withSecrets(name string, priority int32, secrets Secrets) *Source {
	content, pins := configv1alpha1.Content{Priority: priority, Secrets: map[string]configv1alpha1.SecretReference{}}, Pins{}
	for name, secret := range secrets {
		content.Secrets[name], pins[name] = secret.SecretReference, secret.ID
	}
	return Compile(name, content).Pinned(pins)
}

// drawSecrets returns configs with secrets, and their twins, which set the IDs as
// keys of their config.
func drawSecrets(t *rapid.T) (sources, twins []*Source) {
	secrets := rapid.MapOfN(rapid.SampledFrom([]string{"p", "q", "r"}), rapid.SampledFrom([]Secret{deletedSecret, oldPassword, newPassword, token}), 0, 3)
	for i := range rapid.IntRange(1, 5).Draw(t, "configs") {
		name, priority, drawn := fmt.Sprint("c", i), rapid.Int32Range(-1, 2).Draw(t, "priority"), secrets.Draw(t, "secrets")
		config := map[string]any{}
		for name, secret := range drawn {
			if config[name] = string(secret.ID); secret.Delete {
				config[name] = map[string]any{deleteKey: true}
			}
		}
		sources = append(sources, withSecrets(name, priority, drawn))
		twins = append(twins, Compile(name, configv1alpha1.Content{Priority: priority, Config: &runtime.RawExtension{Raw: appendCanonical(nil, config)}}))
	}
	return sources, twins
}

func TestSecretsMergeLikeKeysOfAConfigInAnyOrder(t *testing.T) {
	cache := NewCache()
	rapid.Check(t, func(t *rapid.T) {
		sources, twins := drawSecrets(t)
		got, want := Render(sources, testNode()), Render(twins, testNode())
		require.Equal(t, want.State, got.State)
		require.Equal(t, got, cache.Render(rapid.Permutation(sources).Draw(t, "order"), testNode()))

		var conflicts []Conflict
		for _, c := range want.Conflicts {
			conflicts = append(conflicts, Conflict{c.A, c.B, SecretPath(c.Path[1:])})
		}
		require.Equal(t, conflicts, got.Conflicts)
		if got.State != nodeconfigv1alpha1.ComponentPresent {
			require.Empty(t, got.SecretIDs)
			return
		}
		ids := map[string]any{}
		for name, id := range got.SecretIDs {
			ids[name] = id
		}
		require.Equal(t, want.Config.String(), string(appendCanonical(nil, ids)))
	})
}

func TestHashChangesExactlyWhenTheMergedSecretsDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first, _ := drawSecrets(t)
		second, _ := drawSecrets(t)
		a, b := Render(first, testNode()), Render(second, testNode())
		if a.Hash != "" && b.Hash != "" {
			require.Equal(t, assert.ObjectsAreEqual(a.SecretIDs, b.SecretIDs), a.Hash == b.Hash)
		}
		if a.Hash != "" && len(a.SecretIDs) == 0 {
			require.Equal(t, hashOf("{}"), a.Hash)
		}
	})
}

func TestSecretsAreLostAndExplainedLikeKeysOfAConfig(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, twinsBefore := drawSecrets(t)
		after, twinsAfter := drawSecrets(t)
		intended, twinsIntended := drawSecrets(t)
		got, lost := LostPath(before, after, intended, testNode())
		want, wantLost := LostPath(twinsBefore, twinsAfter, twinsIntended, testNode())
		require.Equal(t, wantLost, lost)
		if lost {
			require.Equal(t, SecretPath(want[1:]), got)
		}

		entries := map[string]Entry{}
		for _, entry := range Explain(before, testNode()).Entries {
			entries[entry.Path] = entry
		}
		for _, twin := range Explain(twinsBefore, testNode()).Entries {
			entry := entries[SecretPath(twin.Path[1:])]
			require.Equal(t, []any{twin.Conflict, twin.Deleted, len(twin.SetBy), len(twin.Overrode)}, []any{entry.Conflict, entry.Deleted, len(entry.SetBy), len(entry.Overrode)})
		}
	})
}

func TestRevisionNameDependsOnReferencesAndPins(t *testing.T) {
	none := Compile("a", configv1alpha1.Content{})
	assert.Equal(t, none.Revision, withSecrets("a", 0, Secrets{}).Pinned(Pins{"stray": "id"}).Revision)

	unpinned := withSecrets("a", 0, Secrets{"p": {SecretReference: oldPassword.SecretReference}})
	old, rotated := withSecrets("a", 0, Secrets{"p": oldPassword}), withSecrets("a", 0, Secrets{"p": newPassword})
	deleting := withSecrets("a", 0, Secrets{"p": deletedSecret})
	names := map[string]bool{}
	for _, source := range []*Source{none, unpinned, old, rotated, deleting, withSecrets("a", 0, Secrets{"q": oldPassword})} {
		names[source.Revision] = true
		assert.Equal(t, source == unpinned, source.NeedsPins())
		assert.Equal(t, source == unpinned || source == old || source == rotated, source.SameSpec(old))
	}
	assert.Len(t, names, 6)
	assert.Regexp(t, "^placeholder-", Render([]*Source{unpinned}, testNode()).SecretIDs["p"])
}

func TestMergedSecretsAreLimited(t *testing.T) {
	var sources []*Source
	for i := range maxSecrets + 1 {
		sources = append(sources, withSecrets(fmt.Sprint("c", i), 0, Secrets{fmt.Sprint("s", i): {token.SecretReference, statev1alpha1.PinID(fmt.Sprint(i))}}))
	}
	assert.Len(t, Render(sources[1:], testNode()).SecretIDs, maxSecrets)
	assert.Contains(t, Render(sources, testNode()).Message, "spec.secrets: the merged configs have more than 128 secrets")
}
