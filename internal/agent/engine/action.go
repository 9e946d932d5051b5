package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// Verb is a kind of action. The names are stored.
type Verb string

// The verbs, in the order in which they run.
const (
	// ReloadManager makes systemd read its unit files. It runs before PhaseUnits.
	ReloadManager Verb = "daemon-reload"
	Run           Verb = "run"
	Restart       Verb = "restart"
	Reload        Verb = "reload"
)

var verbs = []Verb{ReloadManager, Run, Restart, Reload}

// Action is what follows the change of a resource.
type Action struct {
	Verb Verb `json:"verb"`
	// Args are a unit's name, or a program and its arguments.
	Args []string `json:"args,omitempty"`
	// Private is set if the resource has a secret.
	Private bool `json:"private,omitempty"`
	// WasActive is set if the unit ran before the change, which may have stopped it.
	WasActive bool `json:"wasActive,omitempty"`
}

func (a Action) String() string {
	return strings.Join(append([]string{string(a.Verb)}, a.Args...), " ")
}

func (a Action) same(b Action) bool { return a.Verb == b.Verb && slices.Equal(a.Args, b.Args) }

// Actor carries out the actions of one transaction.
type Actor interface {
	// Plan is called before anything has changed. It may refuse the action, or set WasActive.
	Plan(ctx context.Context, action Action) (Action, error)
	Run(ctx context.Context, action Action) error
}

// merged returns each action of the lists once, in the order of verbs.
func merged(lists ...[]Action) []Action {
	var all []Action
	index := map[string]int{}
	for _, action := range slices.Concat(lists...) {
		key := string(action.Verb) + "\x00" + strings.Join(action.Args, "\x00")
		i, seen := index[key]
		if !seen {
			index[key] = len(all)
			all = append(all, action)
			continue
		}
		all[i].Private, all[i].WasActive = all[i].Private || action.Private, all[i].WasActive || action.WasActive
	}
	slices.SortStableFunc(all, func(a, b Action) int { return cmp.Compare(slices.Index(verbs, a.Verb), slices.Index(verbs, b.Verb)) })
	return all
}
