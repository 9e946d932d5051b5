package hostconfig

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"time"
)

var (
	checkKinds  = []string{"apiServer", "tcp", "http", "interfaceUp", "command", "unitActive"}
	checkFields = slices.Concat(checkKinds, []string{"timeout", "retries", "retryInterval"})
	checkName   = regexp.MustCompile(`^\w[\w.-]{0,62}$`)
)

func (r *renderer) checks(checks value) {
	for name, v := range checks.entries() {
		v.only(checkFields)
		if !checkName.MatchString(name) {
			v.fail("is not the name of a check; use up to 63 letters, digits, _, - and .")
		}
		kinds := slices.DeleteFunc(slices.Clone(checkKinds), func(kind string) bool { return !v.get(kind).written() })
		if len(kinds) != 1 {
			v.fail("has %d kinds of check; give exactly one of apiServer, tcp, http, interfaceUp, command and unitActive", len(kinds))
			return
		}
		check := Check{Name: name, Timeout: v.get("timeout").duration(), RetryInterval: v.get("retryInterval").duration(), Retries: v.get("retries").retries()}
		switch kind := v.get(kinds[0]); kinds[0] {
		case "apiServer":
			kind.only(nil)
			check.APIServer = true
		case "tcp":
			check.TCPAddress = kind.sole("address").address()
		case "http":
			check.HTTPURL = kind.sole("url").httpURL()
		case "interfaceUp":
			check.InterfaceUp = kind.sole("names").globs()
		case "command":
			check.Command = kind.argv()
			if check.Command == nil {
				kind.fail("names no program; write the program first, then its arguments")
			}
		case "unitActive":
			check.UnitActive = kind.runnableUnit()
		}
		r.host.Checks = append(r.host.Checks, check)
	}
}

// sole returns the only field that a map may have.
func (v value) sole(name string) value {
	v.only([]string{name})
	return v.get(name)
}

func (v value) duration() time.Duration {
	const remedy = "a number and a unit, such as 30s or 500ms"
	text := as[string](v, remedy)
	duration, err := time.ParseDuration(text)
	if v.written() && (err != nil || duration <= 0 || duration > maxCheckDuration) {
		v.fail("%q is not a duration above 0 and up to %.0f minutes; write %s", text, maxCheckDuration.Minutes(), remedy)
	}
	return duration
}

func (v value) retries() *int {
	if !v.written() {
		return nil
	}
	retries := as[int64](v, "a whole number")
	if retries < 0 || retries > maxRetries {
		v.fail("is out of range; write a number from 0, for a single try, to %d", maxRetries)
	}
	return new(int(retries))
}

var hostAndPort = regexp.MustCompile(`^(?:[\w.-]*|\[[\w:.%-]+\]):(\d+)$`)

func (v value) address() string {
	address := v.text()
	var port uint64
	if parts := hostAndPort.FindStringSubmatch(address); parts != nil {
		port, _ = strconv.ParseUint(parts[1], 10, 64)
	}
	if port == 0 || port > 65535 {
		v.fail("%q is not a host and a port; write it like 127.0.0.1:179", address)
	}
	return address
}

func (v value) httpURL() string {
	text := v.text()
	if u, err := url.Parse(text); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		v.fail("%q is not an HTTP URL; write it like http://127.0.0.1:8080/healthz", text)
	}
	return text
}

func (v value) globs() (globs []string) {
	for item := range v.items() {
		glob := item.text()
		if _, err := path.Match(glob, ""); err != nil || glob == "" {
			item.fail(`%q is not a glob; write it like "eth*" or "ens[12]"`, glob)
		}
		globs = append(globs, glob)
	}
	if len(globs) == 0 {
		v.fail(`names no interface; list names or globs, such as [eth0, "bond*"]`)
	}
	return globs
}
