package liveness

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	keyLength = 8
	// maxRoll keeps a Roll within the 256 KiB that an object's annotations may take.
	maxRoll = 30_000
)

// Agent is the agent of one component on one node.
type Agent struct {
	Node      string `json:"node"`
	Component string `json:"component"`
}

func (a Agent) key() string {
	sum := sha256.Sum256([]byte(a.Node + "/" + a.Component))
	return base64.RawURLEncoding.EncodeToString(sum[:])[:keyLength]
}

// Roll is a set of agents that no replica has vouched for. It holds short digests of
// their names, so that a whole fleet fits in one object. The zero value is empty.
type Roll struct{ keys sets.Set[string] }

// NewRoll returns the Roll of these agents.
func NewRoll(agents ...Agent) Roll {
	keys := make(sets.Set[string], len(agents))
	for _, agent := range agents {
		keys.Insert(agent.key())
	}
	return Roll{keys}
}

// ParseRoll is the inverse of String.
func ParseRoll(text string) (Roll, error) {
	if len(text)%keyLength != 0 {
		return Roll{}, fmt.Errorf("the roll has %d characters, which is not a multiple of %d", len(text), keyLength)
	}
	keys := make(sets.Set[string], len(text)/keyLength)
	for ; text != ""; text = text[keyLength:] {
		keys.Insert(text[:keyLength])
	}
	return Roll{keys}, nil
}

// String returns the stored form.
func (r Roll) String() string { return strings.Join(sets.List(r.keys), "") }

// Len returns the number of agents.
func (r Roll) Len() int { return len(r.keys) }

// Has reports whether the agent is on the Roll.
func (r Roll) Has(agent Agent) bool { return r.keys.Has(agent.key()) }

// Without returns the Roll with these agents struck out.
func (r Roll) Without(agents ...Agent) Roll { return Roll{r.keys.Difference(NewRoll(agents...).keys)} }
