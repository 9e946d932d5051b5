package hostconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	sysctlFields = []string{"value", "observe", "onChange"}
	// sysctlName leaves out what sysctl.d takes for a glob, a comment or a flag.
	sysctlName     = regexp.MustCompile(`^\w[\w-]*[./][\w./:@+-]+$`)
	swapSeparators = strings.NewReplacer(".", "/", "/", ".")
)

// sysctlsPath sorts after the files of distributions, so that it wins.
func (r *renderer) sysctlsPath() string {
	return "/etc/sysctl.d/zz-nodeconfig-" + r.Component + ".conf"
}

func (r *renderer) sysctls(sysctls value) {
	written := map[string]string{}
	for name, v := range sysctls.entries() {
		sysctl := Sysctl{Path: v.sysctlPath(name), Handling: r.handling(v)}
		sysctl.Name = swapSeparators.Replace(sysctl.Path)
		if first, taken := written[sysctl.Path]; taken {
			v.fail("is the same sysctl as %s; use one spelling in every config", first)
		}
		written[sysctl.Path] = name

		if _, isMap := v.raw.(map[string]any); isMap {
			v.only(sysctlFields)
			v = v.get("value")
		}
		if _, isBoolean := v.raw.(bool); isBoolean || !v.written() {
			v.fail("is %s; write text or a number, such as 1 or 0", v.kind())
		}
		sysctl.Value = v.setting()
		r.host.Sysctls = append(r.host.Sysctls, sysctl)
	}
	slices.SortFunc(r.host.Sysctls, func(a, b Sysctl) int { return cmp.Compare(a.Name, b.Name) })

	var lines strings.Builder
	for _, sysctl := range r.host.Sysctls {
		if !sysctl.Observe {
			fmt.Fprintln(&lines, strings.TrimSpace(sysctl.Name+" = "+sysctl.Value))
		}
	}
	r.generate(File{Path: r.sysctlsPath(), Purpose: ForSysctls}, lines.String(), sysctls)
}

// sysctlPath reads a name as sysctl.d does. If its first separator is a dot, dots and
// slashes change places. Otherwise it is a path already.
func (v value) sysctlPath(name string) string {
	const remedy = "is not the name of a sysctl; write it like net.ipv4.ip_forward or net.ipv4.conf.eth0/100.forwarding, with no glob"
	if len(name) > maxNameBytes || !sysctlName.MatchString(name) {
		v.fail(remedy)
		return ""
	}
	if name[strings.IndexAny(name, "./")] == '.' {
		name = swapSeparators.Replace(name)
	}
	for part := range strings.SplitSeq(name, "/") {
		if strings.Trim(part, ".") == "" {
			v.fail(remedy)
		}
	}
	return name
}
