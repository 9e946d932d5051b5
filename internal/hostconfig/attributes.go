package hostconfig

import (
	"io/fs"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var (
	octalMode   = regexp.MustCompile(`^0?[0-7]{3,4}$`)
	accountName = regexp.MustCompile(`^\w[\w.@-]{0,254}\$?$`)
	// specialBits maps the bits of an octal mode to Go's.
	specialBits = map[uint64]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}
)

func (v value) attributes() Attributes {
	return Attributes{Mode: v.get("mode").mode(), Owner: v.get("owner").account(), Group: v.get("group").account()}
}

// mode refuses a number, because 420 is a mode in octal and also what YAML makes of 0644.
func (v value) mode() *fs.FileMode {
	if !v.written() {
		return nil
	}
	text := as[string](v, `the mode in octal and in quotes, such as "0644"`)
	bits, err := strconv.ParseUint(text, 8, 12)
	if err != nil || !octalMode.MatchString(text) {
		v.fail(`%q is not a mode; write three or four octal digits, such as "0644"`, text)
	}
	mode := fs.FileMode(bits).Perm()
	for bit, special := range specialBits {
		if bits&bit != 0 {
			mode |= special
		}
	}
	return &mode
}

// OctalMode writes a mode as a config does.
func OctalMode(mode fs.FileMode) string {
	bits := uint64(mode.Perm())
	for bit, special := range specialBits {
		if mode&special != 0 {
			bits |= bit
		}
	}
	text := strconv.FormatUint(bits, 8)
	return strings.Repeat("0", 4-len(text)) + text
}

// account reads the name or the ID of a user or a group.
func (v value) account() string {
	if !v.written() {
		return ""
	}
	var text string
	if id, isNumber := v.raw.(int64); isNumber {
		text = strconv.FormatInt(id, 10)
	} else {
		text = as[string](v, "a name or a whole number")
	}
	// To chown, the largest ID means "no change".
	id, _ := strconv.ParseUint(text, 10, 64)
	if !accountName.MatchString(text) || id >= math.MaxUint32 {
		v.fail("%q is not a name or an ID; write it like root or 0", text)
	}
	return text
}
