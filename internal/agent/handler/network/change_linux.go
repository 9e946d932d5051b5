package network

import "errors"

// mode is what a change takes from its request.
type mode struct {
	nodeName string
	// bestEffort makes a change do as much as it can before it fails, because it may
	// be the only way to reconnect to kube-apiserver, and because one missing port
	// must not keep a whole node's network down after a reboot.
	bestEffort bool
	// drift makes it also go on if another program's link is in the way.
	drift bool
}

// change is one run of the handler.
type change struct {
	mode
	want     plan
	links    links
	created  entries
	borrowed originals
	// refused has the links of the plan that must not be touched, and why.
	refused map[string]error
}

// converge makes the node match the plan.
func (c *change) converge() error {
	refusals := c.refusals()
	// Routes come last, because the kernel drops them with links and addresses.
	return errors.Join(refusals, c.inOrder(c.isolateVRFs, c.ensureLinks, c.ensureRules, c.ensureRoutes))
}

func (m mode) inOrder(steps ...func() error) error {
	return each(m, steps, func(step func() error) error { return step() })
}

// each stops at the first error, unless the mode is best effort.
func each[T any](m mode, items []T, do func(T) error) error {
	var problems []error
	for _, item := range items {
		err := do(item)
		if err != nil && !m.bestEffort {
			return err
		}
		if err != nil && len(problems) < maxProblems {
			problems = append(problems, err)
		}
	}
	return errors.Join(problems...)
}
