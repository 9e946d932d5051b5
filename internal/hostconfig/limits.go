package hostconfig

import (
	"errors"
	"strings"
	"time"

	"nodeconfig.dev/nodeconfig/internal/textformat"
)

// The limits of a config. docs/host-config.md lists them.
const (
	maxConfigBytes = 16 << 20
	// maxFiles includes drop-ins.
	maxFiles = 2000
	// maxResources is for each of directories, sysctls, modules and units.
	maxResources    = 1000
	maxChecks       = 64
	maxFileBytes    = textformat.MaxTextBytes
	maxTotalBytes   = 16 << 20
	maxSettingBytes = 64 << 10

	maxRetries       = 100
	maxCheckDuration = 10 * time.Minute

	// Linux has these limits.
	maxPathBytes = 4095
	maxNameBytes = 255

	// maxErrorBytes leaves room in a report's message.
	maxErrorBytes = 800
)

// atMost refuses a map with more members than limit.
func (v value) atMost(limit int) {
	if members, _ := v.raw.(map[string]any); len(members) > limit {
		v.fail("has %d entries, and the limit is %d; remove some, or move them to another component", len(members), limit)
	}
}

// shortened cuts the middle out of an error that quotes a long text. The path is at its
// start, and the remedy at its end.
func shortened(err error) error {
	text := err.Error()
	if len(text) <= maxErrorBytes {
		return err
	}
	const half = maxErrorBytes/2 - 2
	return errors.New(strings.ToValidUTF8(text[:half]+"..."+text[len(text)-half:], ""))
}
