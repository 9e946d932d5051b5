package plugin

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
)

// clockSkew is how far the cluster's times may be ahead of this machine's.
const clockSkew = time.Minute

// pastTime is the value of the flag --at.
type pastTime time.Time

func (t *pastTime) given() bool { return !time.Time(*t).IsZero() }

// Set takes the flag's value.
func (t *pastTime) Set(value string) error {
	parsed, err := parsePastTime(value, time.Now())
	*t = pastTime(parsed)
	return err
}

func (t *pastTime) String() string {
	if !t.given() {
		return ""
	}
	return model.Timestamp(time.Time(*t))
}

// Type names the flag's value in the help.
func (*pastTime) Type() string { return "TIME" }

func parsePastTime(value string, now time.Time) (time.Time, error) {
	parsed, ok := parseTime(value, now)
	switch {
	case !ok || parsed.IsZero():
		return time.Time{}, errors.New("write a time such as 2026-03-01T14:00:00Z or '2026-03-01 14:00' (UTC), or an age such as 36h or 7d")
	case parsed.After(now.Add(clockSkew)):
		return time.Time{}, errors.New("that is in the future; it is now " + model.Timestamp(now))
	}
	return parsed, nil
}

func parseTime(value string, now time.Time) (time.Time, bool) {
	if value == "now" {
		return now, true
	}
	if age, err := time.ParseDuration(value); err == nil {
		return now.Add(-age.Abs()), true
	}
	if number, ok := strings.CutSuffix(value, "d"); ok {
		days, err := strconv.ParseUint(strings.TrimPrefix(number, "-"), 10, 16)
		return now.UTC().AddDate(0, 0, -int(days)), err == nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if parsed, err := time.Parse(layout, strings.Replace(value, " ", "T", 1)); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}
