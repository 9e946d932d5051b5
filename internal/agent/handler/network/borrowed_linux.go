package network

import (
	"cmp"
	"maps"
	"slices"
)

// originals has, by name, each borrowed link as it was before the handler first
// used it. It outlives a reboot, when the agent may start before the link is set up.
type originals map[string]original

// original has no MAC address. Only a bond changes that, and the kernel puts it
// back; writing a recorded one would be wrong once the card has been replaced.
type original struct {
	Up bool `json:"up"`
	// MTU is recorded only for a port, because the handler never sets a parent's.
	MTU int `json:"mtu,omitempty"`
}

func (o original) wasPort() bool { return o.MTU != 0 }

// withNewOriginals returns c.borrowed with the links that this change is about to borrow.
func (c *change) withNewOriginals() originals {
	all := originals{}
	maps.Copy(all, c.borrowed)
	for _, want := range c.want.linksOf(kindBorrowed) {
		if c.refused[want.name] != nil {
			continue
		}
		o, recorded := all[want.name]
		if !recorded {
			o.Up = isUp(c.links[want.name])
		}
		if want.master != "" {
			o.MTU = c.originalMTU(want.name)
		}
		all[want.name] = o
	}
	return all
}

func (c *change) originalMTU(name string) int {
	return cmp.Or(c.borrowed[name].MTU, c.links[name].Attrs().MTU)
}

// neededFor returns the records that are still needed once the node matches the plan.
func (o originals) neededFor(want plan) originals {
	needed := originals{}
	for _, l := range want.linksOf(kindBorrowed) {
		record := o[l.name]
		if l.master == "" {
			record.MTU = 0
		}
		needed[l.name] = record
	}
	return needed
}

// releaseBorrowed takes ports out of the bridges and bonds that no longer want them,
// and puts back the links that the plan no longer uses. It can finish a release
// that was interrupted at any point.
func (c *change) releaseBorrowed() error {
	return each(c.mode, c.releasable(), func(name string) error {
		if err := c.links.set(name, c.releaseSettings(name)...); err != nil {
			return err
		}
		down, err := c.shouldGoDown(name)
		if !down {
			return err
		}
		return c.links.set(name, upTo(false))
	})
}

// releasable leaves out the links that are gone, or that another program has taken.
func (c *change) releasable() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.borrowed)), func(name string) bool {
		have, master := c.links[name], c.links.masterOf(name)
		return have == nil || isOwn(have) || c.refused[name] != nil || (master != nil && !isOwn(master))
	})
}

// releaseSettings returns nothing unless the link is a port that has to leave its master.
func (c *change) releaseSettings(name string) []setting {
	was, want, master := c.borrowed[name], c.want.link(name), c.links.masterOf(name)
	if !was.wasPort() || (want != nil && master != nil && master.Attrs().Name == want.master) {
		return nil
	}
	// The master goes first, because a bond resets a port's MTU and takes it down.
	return []setting{c.links.masterTo(""), mtuTo(was.MTU), upTo(was.Up || isUp(c.links[name]))}
}

// shouldGoDown spares a link that has been put to use since it was borrowed.
func (c *change) shouldGoDown(name string) (bool, error) {
	if c.want.link(name) != nil || c.borrowed[name].Up || !isUp(c.links[name]) || c.links.masterOf(name) != nil {
		return false, nil
	}
	use, err := c.links.foreignUse(c.links[name])
	return err == nil && use == "", err
}

func (c *change) borrowedSettings(want link) []setting {
	master := c.want.link(want.master)
	if master == nil {
		return []setting{upTo(true)}
	}
	mtu := master.mtu
	if master.kind == kindBridge {
		mtu = max(want.mtu, c.originalMTU(want.name))
	}
	return []setting{mtuTo(mtu), c.links.masterTo(want.master), upTo(true)}
}
