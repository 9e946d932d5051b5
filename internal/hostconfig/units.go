package hostconfig

import (
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
)

var (
	unitFields = []string{"enabled", "running", "dropIns", "observe", "onChange"}
	unitName   = regexp.MustCompile(`^[\w:\\][\w:.\\-]*(@[\w:.\\@-]*)?\.(service|socket|timer|path|mount|automount|swap|target|slice|scope|device)$`)
	dropInName = regexp.MustCompile(`^\w[\w.@-]*$`)
	// unitKey is the name of a section or a setting.
	unitKey = regexp.MustCompile(`^[A-Za-z][\w-]{0,127}$`)
	// notRestarted are the types of unit that cannot be restarted, or only with all that they hold.
	notRestarted = []string{".target", ".slice", ".scope", ".device"}
)

func (r *renderer) units(units value) {
	for name, v := range units.entries() {
		v.only(unitFields)
		v.checkUnitName(name)
		u := Unit{Name: name, Enabled: v.get("enabled").optionalBoolean(), Running: v.get("running").optionalBoolean(), Handling: r.handling(v)}
		if u.Running != nil {
			v.get("running").checkNotTemplate(name)
		}
		r.host.Units = append(r.host.Units, u)

		handling := u.Handling
		mayRun := u.Running == nil || *u.Running
		if !v.get("onChange").written() && mayRun && !isTemplate(name) && !slices.Contains(notRestarted, path.Ext(name)) {
			handling.OnChange.Restart = []string{name}
		}
		for dropIn, sections := range v.get("dropIns").entries() {
			if !dropInName.MatchString(dropIn) || strings.HasSuffix(dropIn, ".conf") {
				sections.fail("is not the name of a drop-in; write it like 10-limits, without .conf")
			}
			file := File{Path: "/etc/systemd/system/" + name + ".d/" + dropIn + ".conf", Purpose: ForUnit, Handling: handling}
			r.generate(file, sections.dropIn(), sections)
		}
	}
}

// dropIn writes sections of settings. The library escapes nothing, so each part is checked first.
func (v value) dropIn() string {
	var options []*unit.UnitOption
	size := 0
	for section, settings := range v.entries() {
		if !unitKey.MatchString(section) {
			settings.fail("is not the name of a section; write it like Service, without brackets")
		}
		for key, setting := range settings.entries() {
			if !unitKey.MatchString(key) {
				setting.fail("is not the name of a setting; write it like LimitNOFILE")
			}
			lines := slices.Values([]value{setting})
			if _, isList := setting.raw.([]any); isList {
				lines = setting.items()
			}
			for line := range lines {
				option := unit.NewUnitOption(section, key, line.setting())
				options = append(options, option)
				size += len(option.Name) + len(option.Value)
				if size > maxFileBytes {
					v.fail("the drop-in is larger than %d MiB; make it smaller", maxFileBytes>>20)
				}
			}
		}
	}
	text, err := io.ReadAll(unit.Serialize(options))
	v.failWith(err)
	return string(text)
}

func (v value) checkUnitName(name string) {
	if len(name) > maxNameBytes || !unitName.MatchString(name) {
		v.fail("%q is not the full name of a unit; write it like chrony.service", name)
	}
}

func (v value) checkNotTemplate(name string) {
	if isTemplate(name) {
		v.fail("%s is a template, which cannot run; name an instance, with its name after the @", name)
	}
}

func isTemplate(name string) bool {
	_, instance, found := strings.Cut(strings.TrimSuffix(name, path.Ext(name)), "@")
	return found && instance == ""
}

// runnableUnit reads the name of a unit that can run.
func (v value) runnableUnit() string {
	name := v.text()
	v.checkUnitName(name)
	v.checkNotTemplate(name)
	return name
}

func (v value) unitNames() (names []string) {
	for item := range v.items() {
		names = append(names, item.runnableUnit())
	}
	return names
}
