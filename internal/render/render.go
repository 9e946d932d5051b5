package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// AbsentHash is the hash of a component that is Absent. No config is known to
// have it, and finding one would take a preimage attack on 64 bits of SHA-256.
const AbsentHash = "0000000000000000"

// Result is one component on one node. It is shared between nodes, so neither it
// nor its slices may be changed.
type Result struct {
	State nodeconfigv1alpha1.ComponentState
	// Hash depends on Config and SecretIDs alone. It is empty if the component is Blocked.
	Hash string
	// Config is the zero value unless the component is Present.
	Config Document
	// Secrets are nil unless the component is Present. SecretIDs are their IDs.
	Secrets   Secrets
	SecretIDs map[string]string
	// Cost is what this rendering takes, whatever the State.
	Cost Cost
	// Sources are ordered by priority, lowest first, then by name.
	Sources []nodeconfigv1alpha1.Source

	// Reason and the fields below are set only if the component is Blocked.
	Reason nodeconfigv1alpha1.BlockedReason
	// Message names the configs, the path and the cause in at most 1 KiB.
	Message string
	// Summary is Message without any value from a config or the node. It still has
	// paths. Use it in Events and logs.
	Summary string
	// Conflicts are sorted. There are at most 100, and within that bound every
	// pair of conflicting configs has at least one.
	Conflicts []Conflict
}

// Render merges the sources that select node, given in any order.
func Render(sources []*Source, node *Node) *Result {
	in := evaluate(sources, node)
	return in.render(nil, nil).result
}

// inputs is all that a Result depends on.
type inputs struct {
	// sources are in the order of compareSources.
	sources []*Source
	// values has the results of each source's expressions. It may be nil if no
	// source has any.
	values [][]*value
	// work is what the expressions took.
	work uint64
	// err is the first reason why a source has no value on this node.
	err    *configError
	reason nodeconfigv1alpha1.BlockedReason
}

func sortSources(sources []*Source) []*Source {
	if !slices.IsSortedFunc(sources, compareSources) {
		sources = slices.Clone(sources)
		slices.SortFunc(sources, compareSources)
	}
	return sources
}

// evaluate evaluates every expression, or stops at the first error.
func evaluate(sources []*Source, node *Node) inputs {
	in := inputs{sources: sortSources(sources)}
	for _, s := range in.sources {
		if s.missing {
			in.err, in.reason = s.err.withSubject(s.Name), nodeconfigv1alpha1.BlockedRevisionMissing
			return in
		}
	}
	for _, s := range in.sources {
		if err := s.firstError(); err != nil {
			in.err, in.reason = err.withSubject(s.Name), nodeconfigv1alpha1.BlockedInvalid
			return in
		}
	}
	if !slices.ContainsFunc(in.sources, (*Source).UsesNode) {
		return in
	}
	in.values = make([][]*value, len(in.sources))
	vars := &variables{node: node}
	for i, s := range in.sources {
		ev := newEvaluator(vars)
		in.values[i] = make([]*value, len(s.expressions))
		for j, e := range s.expressions {
			var err *configError
			if in.values[i][j], err = ev.evaluate(e); err != nil {
				in.work += ev.meter.Work()
				in.err, in.reason = err.withSubject(s.Name), nodeconfigv1alpha1.BlockedInvalid
				return in
			}
		}
		in.work += ev.meter.Work()
	}
	return in
}

// layers returns each source's config with each expression replaced by its result.
func (in *inputs) layers(m *merger) []layer {
	layers := make([]layer, 0, len(in.sources))
	for i, s := range in.sources {
		config := s.config
		if len(s.expressions) > 0 {
			config = m.substitute(config, in.values[i])
		}
		if isWritten(config, mapKind) {
			layers = append(layers, layer{s, config})
		}
	}
	return layers
}

// mergeRoot merges whole configs. The outcome is a map even if they set nothing.
func (m *merger) mergeRoot(layers []layer, s *schema) *value {
	return cmp.Or(m.merge(layers, s, newPath(), nil), emptyMap)
}

// newPath returns the root, with room for a walk to descend without allocating.
func newPath() path { return make(path, 0, 8) }

// rendering is a Result with its merged config and its schema. Either is nil if
// the rendering failed before it was known.
type rendering struct {
	result *Result
	config *value
	schema *schema
}

// render takes a cache and a trace, either of which may be nil.
func (in *inputs) render(cache *Cache, trace *trace) rendering {
	m, c := merger{trace: trace}, newConformer(cache)
	r := in.renderWith(&m, c)
	r.result.Cost.Work = in.work + uint64(len(in.sources))*sourceWork + m.work + c.meter.Work() + uint64(r.result.Config.Len())*outputByteWork
	if in.values != nil {
		r.result.Cost.Work -= c.sharedWork
		r.result.Cost.Bytes = uint64(r.result.size())
	}
	return r
}

func (in *inputs) renderWith(m *merger, c *conformer) rendering {
	if len(in.sources) == 0 {
		return rendering{result: &Result{State: nodeconfigv1alpha1.ComponentAbsent, Hash: AbsentHash}}
	}
	r := rendering{result: &Result{Sources: make([]nodeconfigv1alpha1.Source, len(in.sources))}}
	for i, s := range in.sources {
		r.result.Sources[i] = nodeconfigv1alpha1.Source{Name: s.Name, Revision: s.Revision, Priority: s.Priority}
	}
	if in.err != nil {
		return r.blocked(in.reason, in.err)
	}
	schemaOwner, conflicts := chooseSchema(in.sources)
	if len(conflicts) > 0 {
		return r.conflicted(conflicts, "have different schemas; make them equal, or keep the schema in one config")
	}
	if schemaOwner != nil {
		r.schema = schemaOwner.schema()
	}

	layers := in.layers(m)
	r.config = m.mergeRoot(layers, r.schema)
	secrets := m.mergeSecrets(in.sources)
	if m.err != nil {
		return r.blocked(nodeconfigv1alpha1.BlockedInvalid, m.err)
	}
	if conflicts := m.conflicts.sorted(); len(conflicts) > 0 {
		return r.conflicted(conflicts, "both set "+cmp.Or(conflicts[0].Path, "the whole config")+"; make them agree or raise one's priority")
	}
	if len(r.config.text) > maxRenderedBytes {
		return r.blocked(nodeconfigv1alpha1.BlockedInvalid, tooLarge(nil).withSubject(nameAll(layers)))
	}

	config, err := c.conform(r.config, r.schema, newPath())
	if err == nil && len(config.text) > maxRenderedBytes {
		err = tooLarge(nil)
	}
	if err != nil {
		return r.blocked(nodeconfigv1alpha1.BlockedInvalid, err.withSubject(responsibleConfigs(layers, schemaOwner, err.where)))
	}
	r.config = config
	r.result.State = nodeconfigv1alpha1.ComponentPresent
	r.result.Hash = hashOf(config.text + string(secrets.idsText()))
	r.result.Secrets, r.result.SecretIDs = secrets, secrets.IDs()
	if in.values == nil {
		r.result.Config = wholeDocument(config.text)
	} else {
		r.result.Config = chunkedDocument(config)
	}
	return r
}

func (r rendering) blocked(reason nodeconfigv1alpha1.BlockedReason, err *configError) rendering {
	r.result.State, r.result.Reason = nodeconfigv1alpha1.ComponentBlocked, reason
	r.result.Message, r.result.Summary = err.Error(), err.summary()
	return r
}

func (r rendering) conflicted(conflicts []Conflict, problem string) rendering {
	r.result.Conflicts = conflicts
	return r.blocked(nodeconfigv1alpha1.BlockedConflict, describeConflicts(conflicts, problem))
}

// responsibleConfigs names the configs that set the path that violates the
// schema, and the config that has the schema.
func responsibleConfigs(layers []layer, schemaOwner *Source, pointer string) string {
	setters := slices.DeleteFunc(slices.Clone(layers), func(l layer) bool { return !setsPath(l.value, schemaOwner.schema(), pointer) })
	if len(setters) == 0 || len(setters) == 1 && setters[0].source == schemaOwner {
		return schemaOwner.Name
	}
	return nameAll(setters) + " (with the schema of " + schemaOwner.Name + ")"
}

// setsPath reports whether v has a value at pointer, or a whole value around it.
func setsPath(v *value, s *schema, pointer string) bool {
	if pointer == "" || !s.merges(v) || v.kind == listKind && s.isSet {
		return !v.deletes
	}
	for segment, child := range s.children(v) {
		rest, found := strings.CutPrefix(pointer, path{segment}.String())
		if found && (rest == "" || rest[0] == '/') {
			return setsPath(child, s.child(segment), rest)
		}
	}
	return false
}

// nameAll names the few sources with the highest priority.
func nameAll(layers []layer) string {
	const most = 4
	var names []string
	for _, l := range layers[max(0, len(layers)-most):] {
		names = append(names, l.source.Name)
	}
	if len(layers) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(layers)-most)
	}
	return strings.Join(names, ", ")
}
