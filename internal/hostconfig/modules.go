package hostconfig

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	moduleFields = []string{"blocked", "options", "observe", "onChange"}
	moduleName   = regexp.MustCompile(`^\w[\w-]{0,63}$`)
	optionName   = regexp.MustCompile(`^\w[\w.-]*$`)
	// optionValue is printable ASCII without a space, a quote or a backslash.
	optionValue = regexp.MustCompile(`^[!#-&(-\[\]-~]+$`)
)

func (r *renderer) modulesLoadPath() string {
	return "/etc/modules-load.d/nodeconfig-" + r.Component + ".conf"
}

func (r *renderer) modprobePath() string {
	return "/etc/modprobe.d/nodeconfig-" + r.Component + ".conf"
}

func (r *renderer) modules(modules value) {
	written := map[string]string{}
	for name, v := range modules.entries() {
		v.only(moduleFields)
		module := Module{
			Name: strings.ReplaceAll(name, "-", "_"), Blocked: v.get("blocked").boolean(),
			Options: v.get("options").moduleOptions(), Handling: r.handling(v),
		}
		if !moduleName.MatchString(name) {
			v.fail("is not the name of a module; write it like br_netfilter, without .ko")
		}
		if first, taken := written[module.Name]; taken {
			v.fail("is the same module as %s; use one spelling in every config", first)
		}
		written[module.Name] = name
		if module.Blocked {
			// One layer may block a module that another gives options.
			module.Options = nil
		}
		r.host.Modules = append(r.host.Modules, module)
	}
	slices.SortFunc(r.host.Modules, func(a, b Module) int { return cmp.Compare(a.Name, b.Name) })

	var load, modprobe strings.Builder
	for _, module := range r.host.Modules {
		switch {
		case module.Observe:
		case module.Blocked:
			// A blacklist alone stops only loading by alias.
			fmt.Fprintf(&modprobe, "blacklist %[1]s\ninstall %[1]s /bin/false\n", module.Name)
		default:
			fmt.Fprintln(&load, module.Name)
			modprobe.WriteString(optionsLine(module))
		}
	}
	r.generate(File{Path: r.modulesLoadPath(), Purpose: ForModules}, load.String(), modules)
	r.generate(File{Path: r.modprobePath(), Purpose: ForModules}, modprobe.String(), modules)
}

func optionsLine(module Module) string {
	if len(module.Options) == 0 {
		return ""
	}
	words := []string{"options", module.Name}
	for _, name := range slices.Sorted(maps.Keys(module.Options)) {
		words = append(words, name+"="+module.Options[name])
	}
	return strings.Join(words, " ") + "\n"
}

func (v value) moduleOptions() map[string]string {
	options := map[string]string{}
	for name, option := range v.entries() {
		// Every kernel reads 1 and 0, for booleans and for integers.
		switch option.raw {
		case true:
			options[name] = "1"
		case false:
			options[name] = "0"
		default:
			options[name] = option.setting()
		}
		if !optionName.MatchString(name) {
			option.fail("is not the name of an option; use letters, digits, _, - and .")
		}
		if !optionValue.MatchString(options[name]) {
			option.fail("is not one word; write it in ASCII, with no space, quote or backslash")
		}
	}
	if len(options) == 0 {
		return nil
	}
	return options
}
