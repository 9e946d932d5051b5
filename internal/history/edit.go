package history

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

const (
	maxEdits      = 50
	maxCauseBytes = 512
)

// Edit is one time that a revision became the current spec of its config.
type Edit struct {
	Time        metav1.Time `json:"time"`
	ChangeCause string      `json:"changeCause,omitempty"`
	// From is the revision that it replaced, if any.
	From string `json:"from,omitempty"`
	// UID and Generation are the ClusterConfig's. They find the edit in an audit log.
	UID        types.UID `json:"uid,omitempty"`
	Generation int64     `json:"generation,omitempty"`
}

// Edits are those of one revision, oldest first.
type Edits []Edit

// EditsOf returns none for a revision that an older server made.
func EditsOf(revision metav1.Object) Edits {
	var edits Edits
	if json.Unmarshal([]byte(revision.GetAnnotations()[statev1alpha1.EditsAnnotation]), &edits) != nil {
		return nil
	}
	return edits
}

// CauseOf returns the change-cause of a config, cut to the length that is kept.
func CauseOf(config metav1.Object) string {
	cause := config.GetAnnotations()[statev1alpha1.ChangeCauseAnnotation]
	return strings.ToValidUTF8(cause[:min(len(cause), maxCauseBytes)], "")
}

// Latest returns the zero value if there is no edit.
func (e Edits) Latest() Edit {
	if len(e) == 0 {
		return Edit{}
	}
	return e[len(e)-1]
}

// At returns the last edit up to a time, or the zero value.
func (e Edits) At(time int64) Edit {
	for len(e) > 0 && e.Latest().Time.Unix() > time {
		e = e[:len(e)-1]
	}
	return e.Latest()
}

// Annotations returns the annotations of a revision with these edits.
func (e Edits) Annotations() map[string]string {
	encoded, _ := json.Marshal(e[max(0, len(e)-maxEdits):]) // every field encodes
	annotations := map[string]string{statev1alpha1.EditsAnnotation: string(encoded)}
	if cause := e.Latest().ChangeCause; cause != "" {
		annotations[statev1alpha1.ChangeCauseAnnotation] = cause
	}
	return annotations
}

// TakesCause reports whether a cause that was set after the edit belongs to it. It does
// unless the edit has a cause of its own, which is one that the edit before it lacked.
// The new cause is then meant for the next edit.
func (e Edit) TakesCause(cause string, before Edit) bool {
	return cause != "" && cause != e.ChangeCause && (e.ChangeCause == "" || e.ChangeCause == before.ChangeCause)
}
