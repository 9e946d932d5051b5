package reconciler

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/history"
)

// edit describes the edit that has led to the config's current spec. revisions are the
// config's, newest first, and may lack the one that was stored last.
func (t *tracked) edit(revisions []*statev1alpha1.ConfigRevision) history.Edit {
	edit := history.Edit{Time: metav1.Now(), ChangeCause: history.CauseOf(t.object), From: t.stored, UID: t.object.UID, Generation: t.object.Generation}
	if edit.From == "" && len(revisions) > 0 && !isHistoryOnly(revisions[0]) {
		edit.From = revisions[0].Name
	}
	if edit.From == t.source.Revision { // it was deleted, and is stored again
		edit.From = ""
	}
	return edit
}

// renewRevision makes a stored revision the newest of its config again.
func (c *controller) renewRevision(ctx context.Context, name string, sequence int64, edit history.Edit) error {
	revision, err := c.own.StateV1alpha1().ConfigRevisions().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	edits := history.EditsOf(revision)
	if latest := edits.Latest(); latest.UID != edit.UID || latest.Generation != edit.Generation || edit.From != "" {
		edits = append(edits, edit)
	}
	return c.patchRevision(ctx, revision, sequence, edits)
}

// addLateCause handles a change-cause that is set after its edit. revisions are the
// config's, newest first.
func (c *controller) addLateCause(ctx context.Context, t *tracked, revisions []*statev1alpha1.ConfigRevision) error {
	current, cause := revisions[0], history.CauseOf(t.object)
	if cause == "" || cause == history.CauseOf(current) {
		return nil
	}
	var before history.Edit
	if len(revisions) > 1 {
		before = history.EditsOf(revisions[1]).Latest()
	}
	edits := history.EditsOf(current)
	if !edits.Latest().TakesCause(cause, before) {
		return nil
	}
	if len(edits) == 0 {
		edits = history.Edits{{Time: current.CreationTimestamp}}
	}
	edits[len(edits)-1].ChangeCause = cause
	if err := c.patchRevision(ctx, current, current.Sequence, edits); err != nil {
		return fmt.Errorf("adding the change-cause to revision %s: %w", current.Name, err)
	}
	return nil
}

// patchRevision also removes the mark of a revision that only the history needed.
func (c *controller) patchRevision(ctx context.Context, revision *statev1alpha1.ConfigRevision, sequence int64, edits history.Edits) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Labels          map[string]*string `json:"labels"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
		Sequence int64 `json:"sequence"`
	}
	patch.Sequence, patch.Metadata.ResourceVersion = sequence, revision.ResourceVersion
	patch.Metadata.Labels = map[string]*string{statev1alpha1.HistoryOnlyLabel: nil}
	patch.Metadata.Annotations = map[string]*string{statev1alpha1.ChangeCauseAnnotation: nil}
	for key, value := range edits.Annotations() {
		patch.Metadata.Annotations[key] = &value
	}
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = c.own.StateV1alpha1().ConfigRevisions().Patch(ctx, revision.Name, types.MergePatchType, data, metav1.PatchOptions{})
	}
	return err
}
