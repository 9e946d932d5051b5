package render

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

// Source is one revision of a config, ready for rendering. It is safe for
// concurrent use, and its fields must not be changed.
type Source struct {
	Name, Revision string
	Priority       int32

	// digest identifies the content. Revision has only its first digits, which could collide.
	// specDigest does not depend on the pins.
	digest, specDigest [sha256.Size]byte
	selector           selector
	// config is nil if there is none. If err is set, it is what could be read.
	config      *value
	expressions []*expression
	secrets     Secrets
	pins        Pins
	// err is an error that is known without compiling expressions or the schema.
	err     *configError
	missing bool
	// refused is set if the expressions must be neither compiled nor evaluated.
	refused bool
	// deferred is shared with the copies that Refused makes.
	deferred *deferred
}

// deferred is the slow part of compiling a source, which waits for first use.
type deferred struct {
	expressionsOnce sync.Once
	// expressionsAllowed is false if the config as a whole is invalid.
	expressionsAllowed bool
	expressionsErr     *configError

	schemaOnce sync.Once
	schemaText specField
	schema     *schema
	schemaErr  *configError
}

// RevisionName returns the name of the revision with this content, valid or not.
// Neither spelling nor storage by the kube-apiserver changes it. The pins of secrets do.
func RevisionName(configName string, content configv1alpha1.Content) string {
	config, schema := readSpecFields(content)
	return revisionName(configName, digestOf(content, config, schema))
}

func revisionName(configName string, digest [sha256.Size]byte) string {
	return configName + "-" + hex.EncodeToString(digest[:5])
}

func readSpecFields(content configv1alpha1.Content) (config, schema specField) {
	return readSpecField("spec.config", content.Config), readSpecField("spec.schema", content.Schema)
}

// digestOf hashes one line for each field that is set. So a field that a later
// version adds does not change the names of existing revisions.
func digestOf(content configv1alpha1.Content, config, schema specField) [sha256.Size]byte {
	var lines []byte
	add := func(field string, text []byte) {
		if text != nil {
			lines = append(append(append(lines, field+"="...), text...), '\n')
		}
	}
	add("component", appendString(nil, content.Component))
	if content.NodeSelector != nil {
		var terms []any
		for _, r := range requirementsOf(content.NodeSelector) {
			terms = append(terms, []any{r.Key, string(r.Operator), anyList(r.Values)})
		}
		add("nodeSelector", appendCanonical(nil, terms))
	}
	if content.NodeNames != nil {
		add("nodeNames", appendCanonical(nil, anyList(content.NodeNames)))
	}
	add("priority", strconv.AppendInt(nil, int64(content.Priority), 10))
	add("config", config.canonical)
	add("schema", schema.canonical)
	add("secrets", secretsOf(content).referencesText())
	return sha256.Sum256(lines)
}

func anyList(items []string) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return list
}

// Compile prepares a revision for rendering. It never returns nil: Err says what
// is wrong with the content. Its secrets have placeholder IDs until it is Pinned.
//
// Its time is linear in the size of the content. Expressions and the schema are
// compiled later, by the first call of Err or UsesPods or the first rendering.
func Compile(configName string, content configv1alpha1.Content) *Source {
	config, schema := readSpecFields(content)
	s := &Source{Name: configName, Priority: content.Priority, digest: digestOf(content, config, schema)}
	s.Revision, s.specDigest, s.secrets = revisionName(configName, s.digest), s.digest, secretsOf(content)
	s.deferred = &deferred{schemaText: schema}

	var selectorErr *configError
	s.selector, selectorErr = compileSelector(content)
	s.err = cmp.Or(selectorErr, s.parseConfig(config))
	return s
}

func (s *Source) parseConfig(config specField) *configError {
	err := config.check()
	object, isObject := config.decoded.(map[string]any)
	if !isObject || len(config.canonical) > maxRenderedBytes {
		return err
	}
	p := parser{directives: true}
	s.config = p.parse(object, nil, false)
	s.config.shareText(len(s.config.text))
	s.expressions = p.expressions
	s.deferred.expressionsAllowed = err == nil
	return cmp.Or(err, p.err)
}

// compileExpressions compiles the expressions once, and reports whether they may be evaluated.
func (s *Source) compileExpressions() bool {
	d := s.deferred
	if s.refused || !d.expressionsAllowed {
		return false
	}
	d.expressionsOnce.Do(func() { d.expressionsErr = compileExpressions(s.expressions) })
	return true
}

// schema compiles the schema once. It returns nil if there is none, or if it is invalid.
func (s *Source) schema() *schema {
	d := s.deferred
	d.schemaOnce.Do(func() {
		d.schema, d.schemaErr = compileSchema(d.schemaText)
		d.schemaText = specField{}
	})
	return d.schema
}

func (s *Source) firstError() *configError {
	if s.err != nil {
		return s.err
	}
	if s.compileExpressions() && s.deferred.expressionsErr != nil {
		return s.deferred.expressionsErr
	}
	s.schema()
	return s.deferred.schemaErr
}

// Missing is a placeholder for a released revision that is gone. Its selector is
// unknown, so it selects and blocks every node.
func Missing(configName, revision string) *Source {
	return &Source{
		Name:     configName,
		Revision: revision,
		missing:  true,
		deferred: &deferred{},
		err: &configError{problem: "the released ConfigRevision " + revision +
			" is missing; restore it, or edit the ClusterConfig to release a new one"},
	}
}

// Undecodable represents a stored ClusterConfig that could not be decoded. It
// is invalid, and selects nodes by the part of the content that could be read.
// Its Revision differs from that of every real content.
func Undecodable(configName string, partial configv1alpha1.Content, cause error) *Source {
	s := Compile(configName, partial).Refused("")
	s.err = &configError{problem: "the ClusterConfig cannot be decoded; correct the field", detail: cause.Error()}
	s.digest = sha256.Sum256(append(s.digest[:], cause.Error()...))
	s.specDigest = s.digest
	// A real revision ends in hexadecimal digits only.
	s.Revision = configName + "-x" + hex.EncodeToString(s.digest[:5])[1:]
	return s
}

// Refused returns an invalid copy of the source, with the same Revision. Its
// error is problem, which must quote no value, and its expressions never run.
func (s *Source) Refused(problem string) *Source {
	refused := *s
	refused.refused, refused.err = true, &configError{problem: problem}
	return &refused
}

// Err says why the source cannot be rendered on any node, with the path
// and the remedy. It may quote the config. A source with an error still selects
// its nodes, or every node if the error is in its selector, and blocks them.
func (s *Source) Err() error {
	if err := s.firstError(); err != nil {
		return err
	}
	return nil
}

// IsMissing reports whether the source came from Missing.
func (s *Source) IsMissing() bool { return s.missing }

// UsesNode reports whether the source has expressions and is not Refused, so that
// its value can differ between nodes.
func (s *Source) UsesNode() bool { return len(s.expressions) > 0 && !s.refused }

// UsesPods reports whether an expression of the source reads pods.
func (s *Source) UsesPods() bool {
	return s.compileExpressions() && slices.ContainsFunc(s.expressions, func(e *expression) bool { return e.usesPods })
}

// compareSources orders by priority, lowest first, then by name.
func compareSources(a, b *Source) int {
	if a.Priority != b.Priority {
		return cmp.Compare(a.Priority, b.Priority)
	}
	if a.Name != b.Name {
		return strings.Compare(a.Name, b.Name)
	}
	return strings.Compare(a.Revision, b.Revision)
}
