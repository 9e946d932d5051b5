package state

import (
	"os"
	"path/filepath"
)

// registeredFile exists while the component may have an entry in the status that
// this agent created. Its content is not used.
const registeredFile = "registered"

// MarkRegistered records that the agent is about to register the component.
func (d *Dir) MarkRegistered() error {
	if d.Has(registeredFile) {
		return nil
	}
	return d.Write(registeredFile, struct{}{})
}

// MarkUnregistered records that the entry has been removed, so that the agent does
// not remove a later entry of another agent. The rest of the state stays.
func (d *Dir) MarkUnregistered() error { return d.Remove(registeredFile) }

// Registered returns the components under root that are marked as registered.
func Registered(root string) ([]string, error) {
	entries, err := os.ReadDir(root)
	var components []string
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(root, entry.Name(), registeredFile)); err == nil {
			components = append(components, entry.Name())
		}
	}
	return components, err
}
