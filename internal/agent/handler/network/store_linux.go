package network

import (
	"errors"
	"maps"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

// Earlier agents kept the two parts of the record in these files.
const (
	entriesFile   = "network.json"
	originalsFile = "network-links.json"
)

func (h networkHandler) record() (record, bool) {
	return engine.OriginalOf[record](h.engine, kindName, resourceName)
}

func (h networkHandler) setRecord(r record) error {
	return engine.SetOriginal(h.engine, new(networkKind).resource(plan{}), r)
}

// open reads the engine's store, and moves the files of an earlier agent into it. It can
// be interrupted and repeated, because it only adds to the record, and the files go last.
// With bestEffort it is enough that the engine has the record in memory.
func (h networkHandler) open(bestEffort bool) error {
	if err := h.engine.Open(); err != nil || !h.dir.Has(entriesFile) && !h.dir.Has(originalsFile) {
		return err
	}
	var old record
	if err := errors.Join(h.dir.Read(entriesFile, &old.Created), h.dir.Read(originalsFile, &old.Borrowed)); err != nil {
		return &handler.Failure{Reason: handler.ReasonStateDamaged, Summary: err.Error(), Untouched: true}
	}
	// After a downgrade and another upgrade both exist, and the store saw each link first.
	stored, _ := h.record()
	both := record{old.Created.with(stored.Created), originals{}}
	maps.Copy(both.Borrowed, old.Borrowed)
	maps.Copy(both.Borrowed, stored.Borrowed)

	err := h.setRecord(both)
	if err == nil {
		err = errors.Join(h.dir.Remove(entriesFile), h.dir.Remove(originalsFile))
	}
	if err != nil && !bestEffort {
		return &handler.Failure{Reason: handler.ReasonStateNotSaved, Summary: "cannot write to the agent's state directory", Cause: err, Untouched: true}
	}
	return nil
}
