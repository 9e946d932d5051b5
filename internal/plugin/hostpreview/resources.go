package hostpreview

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"nodeconfig.dev/nodeconfig/internal/hostconfig"
)

// resource is any kind of resource, as text to compare.
type resource struct {
	// fields are named as in a config. One that is not stated is "".
	fields map[string]string
	// path and content are those of a regular file.
	path, content string
	// id is that of a secret's value.
	id string
}

// resources returns all that a rendering has, by KIND:NAME. Nil has none.
func (r *Rendering) resources() map[string]resource {
	all := map[string]resource{}
	if r == nil {
		return all
	}
	add := func(name string, fields ...map[string]string) resource {
		added := resource{fields: map[string]string{}}
		for _, some := range fields {
			maps.Copy(added.fields, some)
		}
		all[name] = added
		return added
	}
	for _, file := range r.Host.Files {
		added := add("file:"+file.Path, attributes(file.Attributes), handling(file.Handling),
			map[string]string{"symlink": file.Symlink, "absent": flag(file.Absent), "validate": list(file.Validate)})
		if file.Symlink == "" && !file.Absent {
			added.path, added.content = file.Path, string(file.Content)
			all["file:"+file.Path] = added
		}
	}
	for _, directory := range r.Host.Directories {
		add("directory:"+directory.Path, attributes(directory.Attributes), handling(directory.Handling), map[string]string{"prune": flag(directory.Prune)})
	}
	for _, sysctl := range r.Host.Sysctls {
		add("sysctl:"+sysctl.Name, handling(sysctl.Handling), map[string]string{"value": word(sysctl.Value)})
	}
	for _, module := range r.Host.Modules {
		added := add("module:"+module.Name, handling(module.Handling), map[string]string{"blocked": flag(module.Blocked)})
		for name, option := range module.Options {
			added.fields["options."+name] = option
		}
	}
	for _, unit := range r.Host.Units {
		add("unit:"+unit.Name, handling(unit.Handling),
			map[string]string{"enabled": optional(unit.Enabled, strconv.FormatBool), "running": optional(unit.Running, strconv.FormatBool)})
	}
	for _, check := range r.Host.Checks {
		add("check:"+check.Name, map[string]string{
			"apiServer": flag(check.APIServer), "tcp": check.TCPAddress, "http": check.HTTPURL,
			"interfaceUp": list(check.InterfaceUp), "command": list(check.Command), "unitActive": check.UnitActive,
			"timeout": duration(check.Timeout), "retries": optional(check.Retries, strconv.Itoa), "retryInterval": duration(check.RetryInterval),
		})
	}
	for name, id := range r.secrets {
		all["secret:"+name] = resource{id: id}
	}
	return all
}

func attributes(a hostconfig.Attributes) map[string]string {
	return map[string]string{"mode": optional(a.Mode, hostconfig.OctalMode), "owner": a.Owner, "group": a.Group}
}

func handling(h hostconfig.Handling) map[string]string {
	return map[string]string{
		"observe": flag(h.Observe), "onChange.restart": list(h.OnChange.Restart), "onChange.reload": list(h.OnChange.Reload),
		"onChange.run": list(h.OnChange.Run), "onChange.disruption": string(h.OnChange.Disruption),
	}
}

func flag(set bool) string {
	if set {
		return "true"
	}
	return ""
}

func optional[T any](value *T, format func(T) string) string {
	if value == nil {
		return ""
	}
	return format(*value)
}

func duration(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

func list(items []string) string {
	if len(items) == 0 {
		return ""
	}
	words := slices.Clone(items)
	for i, item := range items {
		words[i] = word(item)
	}
	return "[" + strings.Join(words, ", ") + "]"
}

// word quotes text whose ends would not be clear.
func word(text string) string {
	if text == "" || strings.ContainsAny(text, " \t\n,\"") {
		return strconv.Quote(text)
	}
	return text
}
