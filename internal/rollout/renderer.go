package rollout

import (
	"maps"
	"slices"
	"strings"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// A renderer forgets its revision sets, or its results, when they pass these
// sizes. The sizes of entries are estimates.
const (
	maxSetBytes    = 16 << 20
	maxResultBytes = 32 << 20

	mapEntryBytes = 64
	resultBytes   = 256
)

// renderer remembers renderings for one collection of revisions. A step asks
// what many nodes would get under many choices of revisions. Grouping the nodes
// into classes and interning the choices makes each answer a map lookup. It
// never changes an answer.
type renderer struct {
	cache   *render.Cache
	sources map[string]*render.Source
	sorted  []*render.Source

	// classes has the class of each node. sharedClasses has the classes without
	// expressions, by the revisions that select them.
	classes       map[*render.Node]*nodeClass
	sharedClasses map[string]*nodeClass

	// Sets are compared by pointer, so they can only be dropped between steps.
	sets     map[string]*revisionSet
	setBytes int

	// Results can be dropped at any time.
	bySet       map[classInSet]*render.Result
	bySources   map[classWithSources]*render.Result
	digests     map[classInSet]statev1alpha1.RevisionSet
	lostPaths   map[lostPathKey]string
	resultBytes int
}

// revisionSet is one choice of revision for each config.
type revisionSet struct {
	revisions statev1alpha1.Revisions
	next      map[string]*revisionSet // by overlay key
}

// nodeClass is a set of nodes that render the same under every revision set.
type nodeClass struct {
	facts    *render.Node     // of any one of the nodes
	selected []*render.Source // the revisions that select the nodes
}

type classInSet struct {
	class *nodeClass
	set   *revisionSet
}

type classWithSources struct {
	class   *nodeClass
	sources string
}

type lostPathKey struct {
	class                   *nodeClass
	before, after, intended *revisionSet
}

func newRenderer(cache *render.Cache, sources map[string]*render.Source) *renderer {
	r := &renderer{
		cache: cache, sources: sources,
		classes: map[*render.Node]*nodeClass{}, sharedClasses: map[string]*nodeClass{}, sets: map[string]*revisionSet{},
	}
	r.forgetResults()
	for _, revision := range slices.Sorted(maps.Keys(sources)) {
		r.sorted = append(r.sorted, sources[revision])
	}
	return r
}

// reusableFor reports whether the renderer can serve a step with these sources.
// A revision keeps its name when it goes missing or is refused for its cost.
func (r *renderer) reusableFor(sources map[string]*render.Source) bool {
	return r.setBytes <= maxSetBytes && maps.EqualFunc(r.sources, sources, func(a, b *render.Source) bool {
		return a == b || a.IsMissing() == b.IsMissing() && (a.Err() == nil) == (b.Err() == nil)
	})
}

func (r *renderer) forgetResults() {
	r.bySet, r.bySources = map[classInSet]*render.Result{}, map[classWithSources]*render.Result{}
	r.digests, r.lostPaths, r.resultBytes = map[classInSet]statev1alpha1.RevisionSet{}, map[lostPathKey]string{}, 0
}

// forgetOtherNodes drops the nodes that have changed or left, once they outnumber the others.
func (r *renderer) forgetOtherNodes(nodes []*Node) {
	if len(r.classes) <= 2*len(nodes) {
		return
	}
	kept, live := make(map[*render.Node]*nodeClass, len(nodes)), map[*nodeClass]bool{}
	for _, node := range nodes {
		class := r.classes[node.Facts]
		kept[node.Facts], live[class] = class, true
	}
	r.classes = kept
	maps.DeleteFunc(r.bySet, func(key classInSet, _ *render.Result) bool { return !live[key.class] })
	maps.DeleteFunc(r.bySources, func(key classWithSources, _ *render.Result) bool { return !live[key.class] })
	maps.DeleteFunc(r.digests, func(key classInSet, _ statev1alpha1.RevisionSet) bool { return !live[key.class] })
	maps.DeleteFunc(r.lostPaths, func(key lostPathKey, _ string) bool { return !live[key.class] })
}

func (r *renderer) set(revisions statev1alpha1.Revisions) *revisionSet {
	revisions = maps.Clone(revisions)
	maps.DeleteFunc(revisions, func(_, revision string) bool { return revision == "" })
	key := newOverlay(revisions).key
	if r.sets[key] == nil {
		r.sets[key] = &revisionSet{revisions: revisions, next: map[string]*revisionSet{}}
		r.setBytes += len(key) + (len(revisions)+4)*mapEntryBytes
	}
	return r.sets[key]
}

// with returns the set with the overlays laid over it, in order.
func (r *renderer) with(set *revisionSet, overlays ...overlay) *revisionSet {
	for _, o := range overlays {
		if set.next[o.key] == nil {
			revisions := statev1alpha1.Revisions{}
			maps.Copy(revisions, set.revisions)
			maps.Copy(revisions, o.revisions)
			set.next[o.key] = r.set(revisions)
			r.setBytes += len(o.key) + mapEntryBytes
		}
		set = set.next[o.key]
	}
	return set
}

func (r *renderer) class(facts *render.Node) *nodeClass {
	if class := r.classes[facts]; class != nil {
		return class
	}
	var selected []*render.Source
	for _, source := range r.sorted {
		if source.Selects(facts) {
			selected = append(selected, source)
		}
	}
	key := sourcesKey(selected)
	class := r.sharedClasses[key]
	if class == nil {
		class = &nodeClass{facts: facts, selected: selected}
		if !slices.ContainsFunc(selected, (*render.Source).UsesNode) {
			r.sharedClasses[key] = class
		}
	}
	r.classes[facts] = class
	return class
}

func sourcesKey(sources []*render.Source) string {
	var key strings.Builder
	for _, source := range sources {
		key.WriteString(source.Revision)
		key.WriteByte(',')
	}
	return key.String()
}

// sources returns the revisions of the set that select the class.
func (c *nodeClass) sources(set *revisionSet) []*render.Source {
	var sources []*render.Source
	for _, source := range c.selected {
		if set.revisions[source.Name] == source.Revision {
			sources = append(sources, source)
		}
	}
	return sources
}

// render returns the class's rendering under the set, without the config itself.
// No decision needs the config, and with expressions there is one for every node.
func (r *renderer) render(class *nodeClass, set *revisionSet) *render.Result {
	if result := r.bySet[classInSet{class, set}]; result != nil {
		return result
	}
	if r.resultBytes > maxResultBytes {
		r.forgetResults()
	}
	sources := class.sources(set)
	key := classWithSources{class, sourcesKey(sources)}
	if r.bySources[key] == nil {
		result := *r.cache.Render(sources, class.facts)
		result.Config, result.Sources, result.Secrets, result.SecretIDs = render.Document{}, nil, nil, nil
		r.bySources[key] = &result
		r.resultBytes += resultBytes + len(key.sources) + len(result.Message) + len(result.Summary) + len(result.Conflicts)*mapEntryBytes
	}
	r.bySet[classInSet{class, set}] = r.bySources[key]
	r.resultBytes += mapEntryBytes
	return r.bySources[key]
}

// digest identifies the revisions of the set that select the class.
func (r *renderer) digest(class *nodeClass, set *revisionSet) statev1alpha1.RevisionSet {
	key := classInSet{class, set}
	if r.digests[key] == "" {
		r.digests[key] = digestOf(class.sources(set))
		r.resultBytes += mapEntryBytes
	}
	return r.digests[key]
}

// lostPath returns a path that the class has under before and intended but not under after, or "".
func (r *renderer) lostPath(class *nodeClass, before, after, intended *revisionSet) string {
	key := lostPathKey{class, before, after, intended}
	path, known := r.lostPaths[key]
	if known {
		return path
	}
	if kept, wanted := class.sources(after), class.sources(intended); !slices.Equal(kept, wanted) {
		path, _ = render.LostPath(class.sources(before), kept, wanted, class.facts)
	}
	r.lostPaths[key] = path
	r.resultBytes += mapEntryBytes + len(path)
	return path
}
