package settings

import (
	"fmt"
	"net"
	"net/url"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

var componentsPath = field.NewPath("components")

// validate checks a file that has its defaults. Users see only the field and the
// detail of each error, so the detail gives both the cause and the fix.
func validate(agent *Agent) field.ErrorList {
	var errs field.ErrorList
	if agent.APIVersion != APIVersion {
		errs = append(errs, invalid(field.NewPath("apiVersion"), agent.APIVersion, "this agent does not read version %q; write "+APIVersion))
	}
	if agent.Kind != Kind {
		errs = append(errs, invalid(field.NewPath("kind"), agent.Kind, "%q is not the kind of an agent's file; write "+Kind))
	}
	if count := len(agent.Components); count == 0 || count > v1alpha1.MaxReports {
		errs = append(errs, field.Invalid(componentsPath, count, fmt.Sprintf("has %d items; list from 1 to %d components", count, v1alpha1.MaxReports)))
	}

	if reboot := agent.Reboot; reboot != nil {
		at := field.NewPath("reboot", "command")
		if reboot.Command == nil {
			errs = append(errs, field.Required(at, "is missing; write it like [systemctl, reboot]"))
		}
		errs = append(errs, validateArgv(reboot.Command, at)...)
	}

	// owners maps each thing that two components must not share to the component that has it.
	owners := map[string]*field.Path{}
	for i, component := range agent.Components {
		at := componentsPath.Index(i)
		claim := func(child *field.Path, what, fix string) {
			if owner, taken := owners[what]; taken {
				errs = append(errs, field.Forbidden(child, fmt.Sprintf("%s already has %s; %s", owner, what, fix)))
			}
			owners[what] = at
		}
		claim(at.Child("name"), fmt.Sprintf("the name %q", component.Name), "list each component once")
		if component.File != nil {
			claim(at.Child("file", "path"), fmt.Sprintf("the path %q", filepath.Clean(component.File.Path)), "give each component its own file")
		}
		if component.Network != nil {
			claim(at.Child("network"), "the network handler", "use one component, and let its ClusterConfigs merge")
		}
		switch {
		case !slices.Contains([]Disruption{DisruptionNone, DisruptionDrain, DisruptionReboot}, component.Disruption):
			errs = append(errs, invalid(at.Child("disruption"), component.Disruption, "%q is not a disruption; write None, Drain or Reboot"))
		case component.Disruption == DisruptionReboot && agent.Reboot == nil:
			errs = append(errs, field.Forbidden(at.Child("disruption"), "needs a way to reboot; add reboot: {command: [systemctl, reboot]} at the top of the file"))
		}
		errs = append(errs, validateComponent(component, at)...)
	}
	return errs
}

// invalid returns an error whose detail is format applied to value.
func invalid[T any](at *field.Path, value T, format string) *field.Error {
	return field.Invalid(at, value, fmt.Sprintf(format, value))
}

func validateComponent(component Component, at *field.Path) field.ErrorList {
	var errs field.ErrorList
	if len(validation.IsDNS1123Label(component.Name)) > 0 {
		errs = append(errs, invalid(at.Child("name"), component.Name, "%q is not a DNS label; write the spec.component of its ClusterConfigs, such as network-driver"))
	}
	handlers := component.handlers()
	if len(handlers) != 1 {
		errs = append(errs, invalid(at, len(handlers), "has %d handlers; give exactly one of host, file, command and network"))
	}
	switch {
	case !slices.Contains([]Drift{DriftRepair, DriftReport, DriftIgnore}, component.Drift):
		errs = append(errs, invalid(at.Child("drift"), component.Drift, "%q is not a way to treat drift; write Repair, Report or Ignore"))
	case component.Drift == DriftRepair && component.Command != nil && component.Command.Diff == nil:
		errs = append(errs, field.Forbidden(at.Child("drift"), "cannot repair what it cannot see; add a diff command"))
	}
	if component.Host != nil {
		errs = append(errs, validateAllow(component.Host.Allow, at.Child("host", "allow"))...)
	}
	if component.File != nil {
		errs = append(errs, validateFile(component.File, at.Child("file"))...)
	}
	if component.Command != nil {
		errs = append(errs, validateCommand(component.Command, at.Child("command"))...)
	}

	names := map[string]bool{}
	for i, check := range component.Checks {
		at := at.Child("checks").Index(i)
		if names[check.Name] {
			errs = append(errs, invalid(at.Child("name"), check.Name, "another check is named %q; give each its own name"))
		}
		names[check.Name] = true
		if check.APIServer != nil && component.SkipAPIServerCheck {
			errs = append(errs, field.Forbidden(at, "contradicts skipAPIServerCheck; remove one of the two"))
		}
		errs = append(errs, validateCheck(check, at)...)
	}
	return errs
}

func validateAllow(allow Allow, at *field.Path) field.ErrorList {
	var errs field.ErrorList
	check := func(name string, globs []string, absolute bool) {
		for i, glob := range globs {
			switch {
			case glob == "" || !doublestar.ValidatePattern(glob):
				errs = append(errs, invalid(at.Child(name).Index(i), glob, "%q is not a glob; use * for any text, and ** to cross directories"))
			case absolute && (!path.IsAbs(glob) || path.Clean(glob) != glob):
				errs = append(errs, invalid(at.Child(name).Index(i), glob, "%q is not a clean, absolute path; write it like /etc/** or /usr/sbin/chronyd"))
			}
		}
	}
	check("paths", allow.Paths, true)
	check("sysctls", allow.Sysctls, false)
	check("modules", allow.Modules, false)
	check("units", allow.Units, false)
	check("programs", allow.Programs, true)
	return errs
}

func validateFile(file *FileHandler, at *field.Path) field.ErrorList {
	var errs field.ErrorList
	if file.Path == "" || strings.HasSuffix(file.Path, "/") {
		errs = append(errs, field.Required(at.Child("path"), "names no file; write a path such as /etc/daemon/config.json"))
	}
	format, templated := at.Child("format"), file.Template != "" || file.TemplateFile != ""
	switch {
	case file.Template != "" && file.TemplateFile != "":
		errs = append(errs, field.Forbidden(at.Child("templateFile"), "cannot be used together with template; keep one of the two"))
	case file.Format == "":
		errs = append(errs, field.Required(format, "cannot be inferred from the path; write JSON or YAML, or give a template"))
	case !slices.Contains([]Format{FormatJSON, FormatYAML, FormatTemplate}, file.Format):
		errs = append(errs, invalid(format, file.Format, "%q is not a format; write JSON, YAML or Template"))
	case file.Format == FormatTemplate && !templated:
		errs = append(errs, invalid(format, file.Format, "is %s, but there is no template; add template or templateFile"))
	case file.Format != FormatTemplate && templated:
		errs = append(errs, invalid(format, file.Format, "%s uses no template; remove format or the template"))
	}
	return slices.Concat(errs, validateArgv(file.Validate, at.Child("validate")), validateArgv(file.Reload, at.Child("reload")))
}

func validateCommand(command *CommandHandler, at *field.Path) field.ErrorList {
	var errs field.ErrorList
	if command.Apply == nil {
		errs = append(errs, field.Required(at.Child("apply"), "is missing; name the program that applies a config, such as [/usr/local/bin/apply]"))
	}
	return slices.Concat(errs,
		validateArgv(command.Apply, at.Child("apply")),
		validateArgv(command.Remove, at.Child("remove")),
		validateArgv(command.Details, at.Child("details")),
		validateArgv(command.Diff, at.Child("diff")),
	)
}

func validateArgv(argv Argv, at *field.Path) field.ErrorList {
	if argv != nil && (len(argv) == 0 || argv[0] == "") {
		return field.ErrorList{field.Required(at, "names no program; write the program first, then its arguments")}
	}
	// Other programs are not looked up, because the file may be checked on another machine.
	if len(argv) == 1 && strings.Contains(argv[0], " ") {
		if _, err := exec.LookPath(argv[0]); err != nil {
			return field.ErrorList{invalid(at, argv[0], "there is no program %q; put commas between the program and its arguments, as in [systemctl, reload, daemon]")}
		}
	}
	return nil
}

func validateCheck(check Check, at *field.Path) field.ErrorList {
	var errs field.ErrorList
	if kinds := check.kinds(); len(kinds) != 1 {
		errs = append(errs, invalid(at, len(kinds), "has %d kinds of check; give exactly one of apiServer, tcp, http, interfaceUp, unitActive and command"))
	}
	if *check.Retries < 0 {
		errs = append(errs, field.Invalid(at.Child("retries"), *check.Retries, "is negative; write 0 for a single try"))
	}
	errs = append(errs, validateArgv(check.Command, at.Child("command"))...)
	if check.TCP != nil {
		_, port, _ := net.SplitHostPort(check.TCP.Address)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			errs = append(errs, invalid(at.Child("tcp", "address"), check.TCP.Address, "%q is not a host and a port; write it like 127.0.0.1:179"))
		}
	}
	if check.HTTP != nil {
		if u, err := url.Parse(check.HTTP.URL); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			errs = append(errs, invalid(at.Child("http", "url"), check.HTTP.URL, "%q is not an HTTP URL; write it like http://127.0.0.1:8080/healthz"))
		}
	}
	if check.InterfaceUp != nil {
		names := at.Child("interfaceUp", "names")
		if len(check.InterfaceUp.Names) == 0 {
			errs = append(errs, field.Required(names, `names no interface; list names or globs, such as [eth0, "bond*"]`))
		}
		for i, glob := range check.InterfaceUp.Names {
			if _, err := path.Match(glob, ""); err != nil || glob == "" {
				errs = append(errs, invalid(names.Index(i), glob, `%q is not a glob; write it like "eth*" or "ens[12]"`))
			}
		}
	}
	return errs
}

// Handler returns the field that is set in a valid component, such as "file".
func (c Component) Handler() string { return c.handlers()[0] }

func (c Component) handlers() []string {
	return setFields(map[string]bool{"host": c.Host != nil, "file": c.File != nil, "command": c.Command != nil, "network": c.Network != nil})
}

func (c Check) kinds() []string {
	return setFields(map[string]bool{
		"apiServer":   c.APIServer != nil,
		"tcp":         c.TCP != nil,
		"http":        c.HTTP != nil,
		"interfaceUp": c.InterfaceUp != nil,
		"unitActive":  c.UnitActive != "",
		"command":     c.Command != nil,
	})
}

// setFields returns the fields of a union that are set, sorted.
func setFields(fields map[string]bool) []string {
	var names []string
	for name, set := range fields {
		if set {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
