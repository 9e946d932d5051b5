package engine

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"
	"sync"

	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// StoreFile is the file in a component's state directory that has its originals.
const StoreFile = "resources.json"

// store is all that the engine remembers.
type store struct {
	// Records are keyed by kind and name.
	Records map[string]record `json:"records,omitempty"`
	// Pending are the actions that changes made so far still call for.
	Pending []Action `json:"pending,omitempty"`
	// Hash is of the config that was last applied in full, and PreviousHash of the one before.
	Hash         string `json:"hash,omitempty"`
	PreviousHash string `json:"previousHash,omitempty"`
}

// record is a resource that the component manages, or has managed.
type record struct {
	ID    string `json:"id"`
	Phase Phase  `json:"phase"`
	// Claim is empty for an implied resource.
	Claim    string          `json:"claim,omitempty"`
	Original json.RawMessage `json:"original"`
	// OnChange and Disruption apply when the resource leaves the config too.
	OnChange   []Action `json:"onChange,omitempty"`
	Disruption string   `json:"disruption,omitempty"`
	// AdoptedFrom is the hash that the node ran before this record. A return to that
	// config puts the resource back, even if the config observes it.
	AdoptedFrom string   `json:"adoptedFrom,omitempty"`
	Standing    standing `json:"standing,omitempty"`
	Unnamed     bool     `json:"unnamed,omitempty"`
	Private     bool     `json:"private,omitempty"`
}

type standing string

const (
	managed standing = ""
	// observed was managed, and has been left as it was then: the config only observes
	// it, or it could not be put back.
	observed standing = "observed"
	// left has been put back. The record stays until the next change, so that its
	// kind keeps what a rollback needs.
	left standing = "left"
)

func splitKey(key string) (kind, name string) {
	kind, name, _ = strings.Cut(key, ":")
	return kind, name
}

func (s store) clone() store {
	records := map[string]record{}
	maps.Copy(records, s.Records)
	s.Records = records
	return s
}

// load reads the store, unless memory has changes that the disk could not take.
func (e *Engine) load() error {
	if e.unsaved {
		return nil
	}
	var found store
	if err := e.dir.Read(StoreFile, &found); err != nil {
		return err
	}
	e.set(found.clone())
	return nil
}

// save writes next, if it is new. After an error, a later call tries again.
func (e *Engine) save(next store) error {
	if !e.unsaved && reflect.DeepEqual(next, e.store) {
		return nil
	}
	e.set(next.clone())
	err := e.dir.Write(StoreFile, next)
	e.unsaved = err != nil
	return err
}

func (e *Engine) set(next store) {
	e.store = next
	claims := map[string]bool{}
	for _, r := range next.Records {
		if r.Claim != "" && r.Standing == managed {
			claims[r.Claim] = true
		}
	}
	e.owners.set(e.dir, claims)
}

// Rename gives the resources of a kind new names. Call it before New.
func Rename(dir *state.Dir, kind string, rename func(string) string) error {
	var found store
	_ = dir.Read(StoreFile, &found) // Open reports a damaged file.
	next := found.clone()
	for key, r := range found.Records {
		itsKind, name := splitKey(key)
		renamed := keyOf(kind, rename(name))
		if itsKind != kind || renamed == key {
			continue
		}
		if r.Claim == key {
			r.Claim = renamed
		}
		delete(next.Records, key)
		next.Records[renamed] = r
	}
	if reflect.DeepEqual(next, found.clone()) {
		return nil
	}
	return dir.Write(StoreFile, next)
}

// Owners knows which component of an agent manages each resource. Its zero value is
// ready for use, and it is safe for concurrent use.
type Owners struct {
	mu     sync.Mutex
	claims map[string]map[string]bool
}

func (o *Owners) set(dir *state.Dir, claims map[string]bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.claims == nil {
		o.claims = map[string]map[string]bool{}
	}
	o.claims[dir.Component()] = claims
}

// other returns the component besides that of dir which has the claim, or "".
func (o *Owners) other(dir *state.Dir, claim string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	for component, claims := range o.claims {
		if claims[claim] && component != dir.Component() {
			return component
		}
	}
	return ""
}
