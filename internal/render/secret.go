package render

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// maxSecrets is how many secrets one component may have on one node.
const maxSecrets = 128

// Pins has the ID of each secret's value, by the secret's name.
type Pins = map[string]statev1alpha1.PinID

// Secret is what a name under spec.secrets stands for.
type Secret struct {
	configv1alpha1.SecretReference
	// ID identifies the value. It is a placeholder in a source that has no pin for
	// it, and empty for a deletion.
	ID statev1alpha1.PinID
}

// String returns the Secret's name and the key.
func (s Secret) String() string { return s.Name + "/" + s.Key }

// Secrets are secrets by name.
type Secrets map[string]Secret

// IDs returns the secrets as a NodeConfig has them.
func (secrets Secrets) IDs() map[string]string {
	if len(secrets) == 0 {
		return nil
	}
	ids := make(map[string]string, len(secrets))
	for name, secret := range secrets {
		ids[name] = string(secret.ID)
	}
	return ids
}

// canonical returns one field of each secret as canonical JSON, or nil if there is no secret.
func (secrets Secrets) canonical(field func(Secret) any) []byte {
	if len(secrets) == 0 {
		return nil
	}
	object := make(map[string]any, len(secrets))
	for name, secret := range secrets {
		object[name] = field(secret)
	}
	return appendCanonical(nil, object)
}

func (secrets Secrets) referencesText() []byte {
	return secrets.canonical(func(s Secret) any { return []any{s.Name, s.Key, s.Delete} })
}

func (secrets Secrets) idsText() []byte {
	return secrets.canonical(func(s Secret) any { return string(s.ID) })
}

// size is about the memory of the map. Its texts belong to the sources.
func (secrets Secrets) size() int { return len(secrets) * 128 }

// SecretPath names a secret where a path is expected. No JSON Pointer looks like it.
func SecretPath(name string) string { return "spec.secrets." + name }

// secretsOf returns the content's secrets, with placeholders for their IDs.
func secretsOf(content configv1alpha1.Content) Secrets {
	if len(content.Secrets) == 0 {
		return nil
	}
	secrets := make(Secrets, len(content.Secrets))
	for name, reference := range content.Secrets {
		secret := Secret{SecretReference: reference}
		if !secret.Delete {
			sum := sha256.Sum256([]byte(secret.String()))
			secret.ID = statev1alpha1.PinID("placeholder-" + hex.EncodeToString(sum[:6]))
		}
		secrets[name] = secret
	}
	return secrets
}

// SecretReferences yields the keys of Secrets that the source names, in order of name.
func (s *Source) SecretReferences() iter.Seq2[string, configv1alpha1.SecretReference] {
	return func(yield func(string, configv1alpha1.SecretReference) bool) {
		for _, name := range slices.Sorted(maps.Keys(s.secrets)) {
			if secret := s.secrets[name]; !secret.Delete && !yield(name, secret.SecretReference) {
				return
			}
		}
	}
}

// Pinned returns the source, as Compile made it, with these IDs in place of its
// placeholders. That is another revision. It ignores pins that name no secret.
func (s *Source) Pinned(pins Pins) *Source {
	pinned := *s
	pinned.secrets, pinned.pins = maps.Clone(s.secrets), Pins{}
	for name, reference := range s.SecretReferences() {
		if id := pins[name]; id != "" {
			pinned.secrets[name], pinned.pins[name] = Secret{reference, id}, id
		}
	}
	if len(pinned.pins) == 0 {
		return s
	}
	pinned.digest = sha256.Sum256(append(s.specDigest[:], pinned.secrets.idsText()...))
	pinned.Revision = revisionName(s.Name, pinned.digest)
	return &pinned
}

// Pins returns the IDs that are no placeholders. The caller must not change them.
func (s *Source) Pins() Pins { return s.pins }

// NeedsPins reports whether the source has a placeholder, and so must not be released.
func (s *Source) NeedsPins() bool {
	for name, secret := range s.secrets {
		if !secret.Delete && s.pins[name] == "" {
			return true
		}
	}
	return false
}

// SameSpec reports whether two sources differ at most in the values of their secrets.
func (s *Source) SameSpec(other *Source) bool {
	return !s.missing && !other.missing && s.Name == other.Name && s.specDigest == other.specDigest
}

// secretDecision says which sources decide one name.
type secretDecision struct {
	name string
	// winners have the highest priority, and losers the lower ones.
	winners, losers []*Source
}

func (d secretDecision) secret() Secret { return d.winners[0].secrets[d.name] }

// conflicts includes two values of the same key, so that such configs rotate together.
func (d secretDecision) conflicts() bool {
	return slices.ContainsFunc(d.winners, func(s *Source) bool { return s.secrets[d.name] != d.secret() })
}

// decideSecrets takes sources in the order of compareSources, and returns a
// decision for each name, in order.
func decideSecrets(sources []*Source) []secretDecision {
	setters := map[string][]*Source{}
	for _, s := range sources {
		for name := range s.secrets {
			setters[name] = append(setters[name], s)
		}
	}
	var decisions []secretDecision
	for name, all := range setters {
		top := slices.IndexFunc(all, func(s *Source) bool { return s.Priority == all[len(all)-1].Priority })
		decisions = append(decisions, secretDecision{name: name, winners: all[top:], losers: all[:top]})
	}
	slices.SortFunc(decisions, func(a, b secretDecision) int { return cmp.Compare(a.name, b.name) })
	return decisions
}

// mergeSecrets is like merge: it records conflicts and errors, and returns every
// name that a conflicting config sets.
func (m *merger) mergeSecrets(sources []*Source) Secrets {
	var merged Secrets
	for _, d := range decideSecrets(sources) {
		m.work += uint64(len(d.winners)+len(d.losers)) * mergeWork
		if d.conflicts() && !m.conflicts.full() {
			rivals := make([]rival, len(d.winners))
			for i, s := range d.winners {
				secret := s.secrets[d.name]
				rivals[i] = rival{name: s.Name, claim: claim{deletes: secret.Delete, text: secret.String() + "/" + string(secret.ID)}}
			}
			m.work += m.conflicts.addAll(rivals, SecretPath(d.name))
		}
		i := slices.IndexFunc(d.winners, func(s *Source) bool { return !s.secrets[d.name].Delete })
		if i < 0 {
			continue
		}
		if merged == nil {
			merged = Secrets{}
		}
		merged[d.name] = d.winners[i].secrets[d.name]
		if len(merged) > maxSecrets {
			m.fail(d.winners[i], func() *configError {
				return &configError{where: "spec.secrets", problem: fmt.Sprintf("the merged configs have more than %d secrets; remove some", maxSecrets)}
			})
		}
	}
	return merged
}

// lostSecret is LostPath for the names of secrets.
func lostSecret(before, after, intended []*Source) (path string, lost bool) {
	merge := func(sources []*Source) Secrets { return new(merger).mergeSecrets(sortSources(sources)) }
	earlier := merge(before)
	if len(earlier) == 0 {
		return "", false
	}
	later, wanted := merge(after), merge(intended)
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		if later[name].ID == "" && wanted[name].ID != "" {
			return SecretPath(name), true
		}
	}
	return "", false
}

// explainSecrets returns an entry for each name. Its value is the Secret's name and the key.
func explainSecrets(sources []*Source) (entries []Entry) {
	for _, d := range decideSecrets(sources) {
		settings := func(sources []*Source) (settings []Setting) {
			for _, s := range sources {
				secret := s.secrets[d.name]
				setting := Setting{Config: s.Name, Priority: s.Priority, Delete: secret.Delete}
				if !secret.Delete {
					setting.Value = json.RawMessage(appendString(nil, secret.String()))
				}
				settings = append(settings, setting)
			}
			return settings
		}
		entry := Entry{Path: SecretPath(d.name), Conflict: d.conflicts(), SetBy: settings(d.winners), Overrode: highestPriorityFirst(settings(d.losers))}
		if !entry.Conflict {
			entry.Value, entry.Deleted = entry.SetBy[0].Value, entry.SetBy[0].Delete
		}
		entries = append(entries, entry)
	}
	return entries
}
