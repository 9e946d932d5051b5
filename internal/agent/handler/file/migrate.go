package file

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/fsentry"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// LegacyFile is where the first release kept its originals. The handler moves them to
// the engine's store.
const LegacyFile = "file.json"

// originals maps each path that was written to its previous content, or to nil if
// there was no file.
type originals map[string]*content

type content struct {
	Data []byte      `json:"data"`
	Mode fs.FileMode `json:"mode"`
}

// open reads the state. It can be interrupted and repeated, because the old file goes last.
func (h *fileHandler) open() error {
	if err := h.engine.Open(); err != nil || !h.dir.Has(LegacyFile) {
		return err
	}
	var saved originals
	if err := h.dir.Read(LegacyFile, &saved); err != nil {
		return untouchedFailure(handler.ReasonStateDamaged, err.Error(), nil)
	}
	var err error
	// An earlier path may lead to the same file as the current one, and then has its true original.
	for _, current := range []bool{false, true} {
		for path, original := range saved {
			if (path == h.spec.Path) == current {
				err = errors.Join(err, h.migrate(path, original))
			}
		}
	}
	if err == nil {
		err = h.dir.Remove(LegacyFile)
	}
	if err != nil {
		return untouchedFailure(handler.ReasonStateNotSaved, "cannot convert "+h.dir.Path(LegacyFile), err)
	}
	return nil
}

func (h *fileHandler) migrate(named string, saved *content) error {
	path, _, err := resolve(named)
	if err != nil {
		return err
	}
	// That release staged new content here, and a crash left it behind.
	_ = os.Remove(filepath.Join(filepath.Dir(path), ".nodeconfig-new."+filepath.Base(path)))

	kind := h.kind(handler.Request{})
	original, known := engine.OriginalOf[fsentry.Original](h.engine, fsentry.KindName, path)
	switch {
	case known:
	case saved == nil:
		original = fsentry.WasAbsent()
	default:
		original, err = kind.WasFile(path, saved.Data, saved.Mode)
	}
	if err != nil {
		return err
	}
	resource := engine.Want(kind, path, fsentry.Want{}, engine.PhaseFiles)
	resource.OnChange = reload
	return engine.Import(h.engine, resource, original)
}

// MoveToHost prepares a component for an agent that has entered the host's root.
// An earlier agent may have reached the same files through the mount at hostRoot,
// so that prefix is dropped from the path in spec and from the paths saved in dir.
func MoveToHost(spec settings.FileHandler, dir *state.Dir, hostRoot string) (settings.FileHandler, error) {
	if hostRoot == "" {
		return spec, nil
	}
	onHost := func(path string) string {
		if rest, ok := strings.CutPrefix(filepath.Clean(path), hostRoot+"/"); ok {
			return "/" + rest
		}
		return path
	}
	spec.Path = onHost(spec.Path)

	if err := engine.Rename(dir, fsentry.KindName, onHost); err != nil {
		return spec, fmt.Errorf("cannot save the host's path of %s: %w", spec.Path, err)
	}
	var saved originals
	_ = dir.Read(LegacyFile, &saved) // The handler reports a damaged file.
	moved := originals{}
	for path, original := range saved {
		moved[onHost(path)] = original
	}
	if maps.Equal(saved, moved) {
		return spec, nil
	}
	if err := dir.Write(LegacyFile, moved); err != nil {
		return spec, fmt.Errorf("cannot save the host's path of %s: %w", spec.Path, err)
	}
	return spec, nil
}
