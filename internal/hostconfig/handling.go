package hostconfig

import (
	"strings"

	"k8s.io/utils/ptr"
)

var onChangeFields = []string{"restart", "reload", "run", "disruption"}

// handling reads the fields that every resource has.
func (r *renderer) handling(resource value) Handling {
	onChange := resource.get("onChange")
	onChange.only(onChangeFields)
	return Handling{
		Observe: ptr.Deref(resource.get("observe").optionalBoolean(), r.observe),
		OnChange: OnChange{
			Restart:    onChange.get("restart").unitNames(),
			Reload:     onChange.get("reload").unitNames(),
			Run:        onChange.get("run").argv(),
			Disruption: onChange.get("disruption").disruption(),
		},
	}
}

func (v value) disruption() Disruption {
	switch disruption := Disruption(v.text()); {
	case disruption == Drain || disruption == Reboot:
		return disruption
	case v.written() && disruption != "None":
		v.fail("%q is not a disruption; write None, Drain or Reboot", disruption)
	}
	return ""
}

// argv reads a program and its arguments. An empty list is no command, so that a layer can turn one off.
func (v value) argv() (argv []string) {
	for item := range v.items() {
		text := item.text()
		switch {
		case len(argv) == 0 && strings.Contains(text, "{file}"):
			item.fail("{file} cannot be the program; name the program, and pass {file} as an argument")
		case len(argv) == 0 && strings.Contains(text, " "):
			item.fail("%q is not a program; put commas between the program and its arguments", text)
		case len(argv) == 0:
			item.checkPath(text)
		case strings.ContainsRune(text, 0):
			item.fail("an argument cannot have a NUL character; remove it")
		}
		argv = append(argv, text)
	}
	return argv
}
